"""Find the line at which a Triton kernel overflows, by evaluating its integer arithmetic."""
