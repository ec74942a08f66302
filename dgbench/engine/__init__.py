"""Planning, training and scoring runs. `plan` and `execute` load torch only when there is work to do."""
