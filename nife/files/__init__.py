"""Problem files, layer tables, NetCDF output and pictures."""
