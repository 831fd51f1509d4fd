# download → finetune → source_stats → adapt_<method> → figures
#
# Each stage runs a notebook. `download` always runs: its manifests show DVC the pixels, the
# shared code, the libraries and each method's runs. Within a stage the store decides which work is
# new, so a stage that reruns for a harmless edit takes seconds. `matrix` only puts the scale in a
# stage's name, so that the scales keep separate entries in dvc.lock.

vars:
  - shiftlab: sh -c 'PATH="$PATH:.venv/bin" exec shiftlab "$@"' shiftlab  # .venv need not be active

stages:
  download:
    matrix: &scale {scale: ["${scale}"]}
    cmd: ${shiftlab} stage download ${item}
    always_changed: true
    deps:
      - notebooks/download.py
    params:
      - datasets
      - comparisons
      - scales.${scale}
    outs:
      - data/${scale}/manifests: {persist: true}
      - data/${scale}/methods: {persist: true}
      - data/${scale}/entries/download: {persist: true}
      - reports/${scale}/notebooks/download.ipynb: {cache: false, persist: true}

  finetune:
    matrix: *scale
    cmd: ${shiftlab} stage finetune ${item}
    deps:
      - notebooks/finetune.py
      - data/${scale}/manifests
    params:
      - models
    outs:
      - data/${scale}/models
      - data/${scale}/entries/finetune
      - reports/${scale}/notebooks/finetune.ipynb: {cache: false}

  source_stats:
    matrix: *scale
    cmd: ${shiftlab} stage source_stats ${item}
    deps:
      - notebooks/source_stats.py
      - data/${scale}/manifests
      - data/${scale}/models
    params:
      - models
    outs:
      - data/${scale}/stats
      - reports/${scale}/notebooks/source_stats.ipynb: {cache: false}

  adapt_source: &adapt
    matrix: *scale
    vars: [{method: source, file: source}]
    cmd: ${shiftlab} stage adapt --method ${method} ${item}
    deps:
      - notebooks/adapt.py
      - src/shiftlab/methods/${file}.py
      - data/${scale}/methods/${method}.json
      - data/${scale}/models
      - data/${scale}/stats
    params:
      - methods.${method}
    outs:
      - data/${scale}/results/${method}.parquet
      - data/${scale}/costs/${method}.parquet
      - data/${scale}/entries/adapt_${method}
      - reports/${scale}/notebooks/adapt_${method}.ipynb: {cache: false}
  adapt_t3a: {<<: *adapt, vars: [{method: t3a, file: t3a}]}
  adapt_tent: {<<: *adapt, vars: [{method: tent, file: tent}]}
  adapt_pl: {<<: *adapt, vars: [{method: pl, file: pl}]}
  adapt_shot_im: {<<: *adapt, vars: [{method: shot_im, file: shot_im}]}
  adapt_tfa: {<<: *adapt, vars: [{method: tfa, file: tfa}]}
  adapt_cfa_f: {<<: *adapt, vars: [{method: cfa_f, file: cfa}]}
  adapt_cfa_c: {<<: *adapt, vars: [{method: cfa_c, file: cfa}]}
  adapt_cfa: {<<: *adapt, vars: [{method: cfa, file: cfa}]}
  adapt_norm: {<<: *adapt, vars: [{method: norm, file: norm}]}
  adapt_early_norm: {<<: *adapt, vars: [{method: early_norm, file: early_norm}]}
  adapt_dua: {<<: *adapt, vars: [{method: dua, file: dua}]}
  adapt_ttt: {<<: *adapt, vars: [{method: ttt, file: ttt}]}
  adapt_nhl: {<<: *adapt, vars: [{method: nhl, file: nhl}]}
  adapt_oracle: {<<: *adapt, vars: [{method: oracle, file: oracle}]}
  adapt_eata: {<<: *adapt, vars: [{method: eata, file: eata}]}
  adapt_sar: {<<: *adapt, vars: [{method: sar, file: sar}]}
  adapt_deyo: {<<: *adapt, vars: [{method: deyo, file: deyo}]}
  adapt_roid: {<<: *adapt, vars: [{method: roid, file: roid}]}
  adapt_cotta: {<<: *adapt, vars: [{method: cotta, file: cotta}]}
  adapt_rotta: {<<: *adapt, vars: [{method: rotta, file: rotta}]}
  adapt_cmf: {<<: *adapt, vars: [{method: cmf, file: cmf}]}
  adapt_rdumb: {<<: *adapt, vars: [{method: rdumb, file: rdumb}]}
  adapt_lame: {<<: *adapt, vars: [{method: lame, file: lame}]}
  adapt_memo: {<<: *adapt, vars: [{method: memo, file: memo}]}
  adapt_foa: {<<: *adapt, vars: [{method: foa, file: foa}]}
  adapt_spa: {<<: *adapt, vars: [{method: spa, file: spa}]}
  adapt_come: {<<: *adapt, vars: [{method: come, file: come}]}
  adapt_neo: {<<: *adapt, vars: [{method: neo, file: neo}]}
  adapt_zerosiam: {<<: *adapt, vars: [{method: zerosiam, file: zerosiam}]}

  # One stage for each name under `own_methods`.
  adapt_own:
    matrix: {<<: *scale, method: "${own_methods}"}
    cmd: ${shiftlab} stage adapt ${item}
    deps:
      - notebooks/adapt.py
      - methods/${item.method}.py
      - data/${scale}/methods/${item.method}.json
      - data/${scale}/models
      - data/${scale}/stats
    params:
      - own_methods.${item.method}
    outs:
      - data/${scale}/results/${item.method}.parquet
      - data/${scale}/costs/${item.method}.parquet
      - data/${scale}/entries/adapt_${item.method}
      - reports/${scale}/notebooks/adapt_${item.method}.ipynb: {cache: false}

  figures:
    matrix: *scale
    cmd: ${shiftlab} stage figures ${item}
    deps:
      - notebooks/figures.py
      - notebooks/report_cfa.py
      - notebooks/report_nhl.py
      - notebooks/report_later.py
      - src/shiftlab
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/results
      - data/${scale}/costs
    params:
      - methods
      - own_methods
      - datasets
      - models
      - comparisons
      - scales.${scale}
    outs:
      - reports/${scale}/README.md: {cache: false}
      - reports/${scale}/tables: {cache: false}
      - reports/${scale}/figures: {cache: false, persist: true}  # some show images that a clone lacks
      - reports/${scale}/html: {cache: false}
      - reports/${scale}/notebooks/figures.ipynb: {cache: false}
      - reports/${scale}/notebooks/report: {cache: false}
    metrics:
      - reports/${scale}/metrics.json: {cache: false}
    plots:
      - reports/${scale}/errors.csv:
          {cache: false, template: bar_horizontal, x: top1_error, y: method}
