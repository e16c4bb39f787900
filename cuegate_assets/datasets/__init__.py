"""One subpackage per dataset, and the code that they share. `registry` lists the datasets."""
