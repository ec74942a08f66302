name: fourier_mix
display_name: Fourier Mix
_target_: dgbench.methods.fourier_mix.FourierMix
revision: 1
