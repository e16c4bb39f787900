"""The sections of the settings file that are independent of any dataset."""
