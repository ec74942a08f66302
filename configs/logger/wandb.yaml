name: wandb
project: ${oc.env:WANDB_PROJECT,dgbench}
entity: ${oc.env:WANDB_ENTITY,null}    # default: the login's own
group: null                            # default: the experiment's name, else the dataset's
mode: ${oc.env:WANDB_MODE,online}      # online, offline or disabled
timeout: 60                            # seconds that a finished run waits for its upload
