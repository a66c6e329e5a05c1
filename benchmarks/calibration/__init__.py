"""How often the gate blocks an unchanged system, and what stopping early costs and saves."""
