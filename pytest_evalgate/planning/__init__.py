"""`evalgate plan` and `evalgate calibrate`: what a gate can show, and how often it cries wolf."""
