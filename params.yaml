# The one file to edit. docs/params.md describes every key; `shiftlab plan` shows what will run.

# quick: minutes on a CPU, on stand-ins. real: committed results, on CIFAR. paper: in full, on GPUs.
scale: quick

# Settings, at every scale. Any that is not named has its paper's value (docs/methods.md).
methods:
  source: {}
  t3a: {filter_size: 100}
  tent: {lr: 0.001}
  pl: {lr: 0.001}
  shot_im: {lr: 0.001}
  tfa: {lr: 0.001}
  cfa_f: {lr: 0.001, moments: 3}
  cfa_c: {lr: 0.001}
  cfa: {lr: 0.001, moments: 3, class_weight: 1.0}
  norm: {}
  early_norm: {}
  dua: {}
  ttt: {lr: 0.001}
  nhl: {lr: 0.0005, hebbian_lr: 0.001, tau: 0.1}
  oracle: {}
  eata: {}
  sar: {}
  deyo: {}
  roid: {}
  cotta: {}
  rotta: {}
  cmf: {}
  rdumb: {}
  lame: {}
  memo: {}
  foa: {}
  spa: {}
  come: {}
  neo: {}
  zerosiam: {}

# Your own additions (docs/own_study.md).
own_methods: {}  # NAME: {its settings}, for the file methods/NAME.py
datasets: {}     # NAME: {kind: folder, train: ..., test: ...}, or imagenet: {path: ...}
models: {}       # NAME: {like: vit_b16, source: ..., recipe: ...}
comparisons: {}  # NAME: {model: ..., targets: [...], methods: [...]}

compute:
  workers: null  # null: one for each GPU, or for each CPU core
  ray: null      # the address of a Ray cluster, or auto (docs/devices.md)

# `like` brings a shipped scale's stand-ins and grid. Any key here overrides it (docs/params.md).
scales:
  quick:
    like: quick
    tables: [cfa, nhl, own]  # groups, or single items such as cfa_02 and nhl_s4
    grid: {seeds: [1, 2]}

  real:  # what the committed report holds
    like: real
    tables: [cfa, nhl, benchmark, generated, own]
    roles:
      cifar10_c: cifar10_generated  # or cifar10_c, for the official set: a download of 2.9 GB
    grid: {seeds: [1]}  # the main methods of the two headline tables have three
    see_also:
      What we found, in plain words: ../../docs/findings.md

  paper:
    like: paper
    tables: [cfa, nhl, own]  # add `later` for the study of later methods
    grid: {seeds: [1, 2, 3]}
