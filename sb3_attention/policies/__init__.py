"""SB3 glue. Saved models name these modules, classes, arguments and layers, so none can be renamed."""
