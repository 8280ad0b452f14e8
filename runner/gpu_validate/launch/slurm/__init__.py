"""Validate every node of a Slurm job, through one srun."""
