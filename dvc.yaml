# survey → download → finetune → source_stats → schedule → adapt_<method> → figures
#
# `survey` always runs. It looks at params.yaml, the code, the libraries and your files, and writes
# one small file for each later stage. `schedule` lists each method's runs. DVC skips a stage while
# its file is unchanged, and within a stage the store decides which work is new. The other stages
# each run a notebook. `matrix` only puts the scale in a stage's name, so that the scales keep
# separate entries in dvc.lock.

vars:
  - shiftlab: PATH="$PATH:.venv/bin" shiftlab  # found even if .venv is not activated

stages:
  survey:
    matrix: &scale {scale: ["${scale}"]}
    cmd: ${shiftlab} stage survey ${item}
    always_changed: true
    outs:
      - data/${scale}/survey: {persist: true}

  download:
    matrix: *scale
    cmd: ${shiftlab} stage download ${item}
    deps:
      - notebooks/download.py
      - data/${scale}/survey/download.json
      - data/${scale}/survey/files.json
    outs:
      - data/${scale}/manifests
      - reports/${scale}/notebooks/download.ipynb: {cache: false}

  finetune:
    matrix: *scale
    cmd: ${shiftlab} stage finetune ${item}
    deps:
      - notebooks/finetune.py
      - data/${scale}/survey/finetune.json
      - data/${scale}/manifests
    outs:
      - data/${scale}/models
      - reports/${scale}/notebooks/finetune.ipynb: {cache: false}

  source_stats:
    matrix: *scale
    cmd: ${shiftlab} stage source_stats ${item}
    deps:
      - notebooks/source_stats.py
      - data/${scale}/survey/source_stats.json
      - data/${scale}/manifests
      - data/${scale}/models
    outs:
      - data/${scale}/stats
      - reports/${scale}/notebooks/source_stats.ipynb: {cache: false}

  schedule:
    matrix: *scale
    cmd: ${shiftlab} stage schedule ${item}
    deps:
      - data/${scale}/survey/schedule.json
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/stats
    outs:
      - data/${scale}/schedule: {persist: true}

  adapt_source: &adapt
    matrix: *scale
    vars: [{method: source}]
    cmd: ${shiftlab} stage adapt --method ${method} ${item}
    deps:
      - notebooks/adapt.py
      - data/${scale}/schedule/${method}.json
    outs:
      - data/${scale}/results/${method}.parquet
      - data/${scale}/costs/${method}.parquet
      - reports/${scale}/notebooks/adapt_${method}.ipynb: {cache: false}
  adapt_t3a: {<<: *adapt, vars: [{method: t3a}]}
  adapt_tent: {<<: *adapt, vars: [{method: tent}]}
  adapt_pl: {<<: *adapt, vars: [{method: pl}]}
  adapt_shot_im: {<<: *adapt, vars: [{method: shot_im}]}
  adapt_tfa: {<<: *adapt, vars: [{method: tfa}]}
  adapt_cfa_f: {<<: *adapt, vars: [{method: cfa_f}]}
  adapt_cfa_c: {<<: *adapt, vars: [{method: cfa_c}]}
  adapt_cfa: {<<: *adapt, vars: [{method: cfa}]}
  adapt_norm: {<<: *adapt, vars: [{method: norm}]}
  adapt_dua: {<<: *adapt, vars: [{method: dua}]}
  adapt_ttt: {<<: *adapt, vars: [{method: ttt}]}
  adapt_nhl: {<<: *adapt, vars: [{method: nhl}]}
  adapt_oracle: {<<: *adapt, vars: [{method: oracle}]}
  adapt_eata: {<<: *adapt, vars: [{method: eata}]}
  adapt_sar: {<<: *adapt, vars: [{method: sar}]}
  adapt_deyo: {<<: *adapt, vars: [{method: deyo}]}
  adapt_roid: {<<: *adapt, vars: [{method: roid}]}
  adapt_cotta: {<<: *adapt, vars: [{method: cotta}]}
  adapt_rotta: {<<: *adapt, vars: [{method: rotta}]}
  adapt_cmf: {<<: *adapt, vars: [{method: cmf}]}
  adapt_rdumb: {<<: *adapt, vars: [{method: rdumb}]}
  adapt_lame: {<<: *adapt, vars: [{method: lame}]}
  adapt_memo: {<<: *adapt, vars: [{method: memo}]}
  adapt_foa: {<<: *adapt, vars: [{method: foa}]}
  adapt_spa: {<<: *adapt, vars: [{method: spa}]}
  adapt_come: {<<: *adapt, vars: [{method: come}]}
  adapt_neo: {<<: *adapt, vars: [{method: neo}]}
  adapt_zerosiam: {<<: *adapt, vars: [{method: zerosiam}]}

  # One stage for each name under `own_methods`.
  adapt_own:
    matrix: {<<: *scale, method: "${own_methods}"}
    cmd: ${shiftlab} stage adapt ${item}
    deps:
      - notebooks/adapt.py
      - data/${scale}/schedule/${item.method}.json
    outs:
      - data/${scale}/results/${item.method}.parquet
      - data/${scale}/costs/${item.method}.parquet
      - reports/${scale}/notebooks/adapt_${item.method}.ipynb: {cache: false}

  figures:
    matrix: *scale
    cmd: ${shiftlab} stage figures ${item}
    deps:
      - notebooks/figures.py
      - notebooks/report_cfa.py
      - notebooks/report_nhl.py
      - notebooks/report_later.py
      - data/${scale}/survey/sources.json
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/results
      - data/${scale}/costs
    params:
      - params.yaml:
    outs:
      - reports/${scale}/README.md: {cache: false}
      - reports/${scale}/tables: {cache: false}
      - reports/${scale}/figures: {cache: false}
      - reports/${scale}/html: {cache: false}
      - reports/${scale}/notebooks/figures.ipynb: {cache: false}
      - reports/${scale}/notebooks/report: {cache: false}
    metrics:
      - reports/${scale}/metrics.json: {cache: false}
    plots:
      - reports/${scale}/errors.csv:
          {cache: false, template: bar_horizontal, x: top1_error, y: method}
