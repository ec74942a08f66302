name: osnet
_target_: dgbench.models.osnet.build
tags: [osnet_x1_0_imagenet.pth, none]    # the papers' file is on no hub, and is looked for in the working folder
