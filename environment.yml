# The conda route: `conda env create -f environment.yml` (or micromamba), from this folder.
# pyproject.toml lists the dependencies and constraints.txt pins them.
name: shiftlab
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - git
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
