"""Takes jobs to their records: in this process, with joblib, or on Slurm."""
