"""How well an ensemble works, and which members it needs."""
