# conda env create -f environment.yml && conda activate fewfit
name: fewfit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  # The libraries come through pip, at the versions that the tests run on.
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
