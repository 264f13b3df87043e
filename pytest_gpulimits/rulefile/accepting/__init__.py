"""`gpulimits rules --accept`: decide the rules that let a run with known failures pass."""
