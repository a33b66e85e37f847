"""A generated town with a drone flight over it, whose true shape is known."""
