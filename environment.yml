# micromamba create -f environment.yml, from the root of a clone.
name: notecontrast
channels: [conda-forge, nodefaults]
dependencies:
  - python>=3.11,<3.14
  - pip
  - anywidget
  - datasets>=4
  - filelock
  - huggingface_hub
  - ipykernel
  - ipywidgets
  - jupyterlab
  - matplotlib-base
  - pandas
  - papermill>=2.6
  - platformdirs
  - pooch>=1.9
  - psutil
  - pyarrow>=19
  - pydantic>=2
  - pytorch>=2.11
  - pyyaml
  - safetensors
  - scikit-learn
  - scipy
  - tabulate
  - threadpoolctl
  - transformers>=5.17
  - umap-learn
  - pip:  # this project, and with it the rest, such as DuckDB 2, TensorBoard, submitit and the ICD catalogues
      - --editable .
