# download → finetune → source_stats → adapt_<method> → figures
#
# Each stage runs a notebook. `matrix` only puts the scale in the stage's name, so that the scales
# keep separate entries in dvc.lock. Within a stage, the store decides which work is new.
# Only `figures` depends on src/shiftlab/report: drawing never reruns anything else.

vars:
  - shiftlab: PATH="$PATH:.venv/bin" shiftlab  # found even if .venv is not activated

stages:
  download:
    matrix: &scale {scale: ["${scale}"]}
    cmd: ${shiftlab} stage download ${item}
    deps:
      - notebooks/download.py
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params: &selection
      - scales.${scale}.tables
      - scales.${scale}.roles
      - datasets
      - models
      - comparisons
    outs:
      - data/${scale}/manifests
      - reports/${scale}/notebooks/download.ipynb: {cache: false}

  finetune:
    matrix: *scale
    cmd: ${shiftlab} stage finetune ${item}
    deps:
      - notebooks/finetune.py
      - data/${scale}/manifests
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params: *selection
    outs:
      - data/${scale}/models
      - reports/${scale}/notebooks/finetune.ipynb: {cache: false}

  source_stats:
    matrix: *scale
    cmd: ${shiftlab} stage source_stats ${item}
    deps:
      - notebooks/source_stats.py
      - data/${scale}/manifests
      - data/${scale}/models
      - src/shiftlab/methods/__init__.py
      - src/shiftlab/methods/core
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params: *selection
    outs:
      - data/${scale}/stats
      - reports/${scale}/notebooks/source_stats.ipynb: {cache: false}

  # `spelling` is the method's key in params.yaml, in any letter case: DVC matches it as a pattern.
  adapt_source: &adapt
    matrix: *scale
    vars: [{method: source, file: source, spelling: "[Ss][Oo][Uu][Rr][Cc][Ee]"}]
    cmd: ${shiftlab} stage adapt --method ${method} ${item}
    deps:
      - notebooks/adapt.py
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/stats
      - src/shiftlab/methods/${file}.py
      - src/shiftlab/methods/__init__.py
      - src/shiftlab/methods/core
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params:
      - methods.${spelling}
      - scales.${scale}
      - comparisons
    outs:
      - data/${scale}/results/${method}.parquet
      - data/${scale}/costs/${method}.parquet
      - reports/${scale}/notebooks/adapt_${method}.ipynb: {cache: false}
  adapt_t3a: {<<: *adapt, vars: [{method: t3a, file: t3a, spelling: "[Tt]3[Aa]"}]}
  adapt_tent: {<<: *adapt, vars: [{method: tent, file: tent, spelling: "[Tt][Ee][Nn][Tt]"}]}
  adapt_pl: {<<: *adapt, vars: [{method: pl, file: pl, spelling: "[Pp][Ll]"}]}
  adapt_shot_im: {<<: *adapt, vars: [{method: shot_im, file: shot_im, spelling: "[Ss][Hh][Oo][Tt][-_][Ii][Mm]"}]}
  adapt_tfa: {<<: *adapt, vars: [{method: tfa, file: tfa, spelling: "[Tt][Ff][Aa]"}]}
  adapt_cfa_f: {<<: *adapt, vars: [{method: cfa_f, file: cfa, spelling: "[Cc][Ff][Aa][-_][Ff]"}]}
  adapt_cfa_c: {<<: *adapt, vars: [{method: cfa_c, file: cfa, spelling: "[Cc][Ff][Aa][-_][Cc]"}]}
  adapt_cfa: {<<: *adapt, vars: [{method: cfa, file: cfa, spelling: "[Cc][Ff][Aa]"}]}
  adapt_norm: {<<: *adapt, vars: [{method: norm, file: norm, spelling: "[Nn][Oo][Rr][Mm]"}]}
  adapt_dua: {<<: *adapt, vars: [{method: dua, file: dua, spelling: "[Dd][Uu][Aa]"}]}
  adapt_ttt: {<<: *adapt, vars: [{method: ttt, file: ttt, spelling: "[Tt][Tt][Tt]"}]}
  adapt_nhl: {<<: *adapt, vars: [{method: nhl, file: nhl, spelling: "[Nn][Hh][Ll]"}]}
  adapt_oracle: {<<: *adapt, vars: [{method: oracle, file: oracle, spelling: "[Oo][Rr][Aa][Cc][Ll][Ee]"}]}
  adapt_eata: {<<: *adapt, vars: [{method: eata, file: eata, spelling: "[Ee][Aa][Tt][Aa]"}]}
  adapt_sar: {<<: *adapt, vars: [{method: sar, file: sar, spelling: "[Ss][Aa][Rr]"}]}
  adapt_deyo: {<<: *adapt, vars: [{method: deyo, file: deyo, spelling: "[Dd][Ee][Yy][Oo]"}]}
  adapt_roid: {<<: *adapt, vars: [{method: roid, file: roid, spelling: "[Rr][Oo][Ii][Dd]"}]}

  # One stage for each name under `own_methods`.
  adapt_own:
    matrix: {<<: *scale, method: "${own_methods}"}
    cmd: ${shiftlab} stage adapt ${item}
    deps:
      - notebooks/adapt.py
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/stats
      - methods/${item.method}.py
      - src/shiftlab/methods/__init__.py
      - src/shiftlab/methods/core
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params:
      - own_methods.${item.method}
      - scales.${scale}
      - comparisons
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
      - data/${scale}/manifests
      - data/${scale}/models
      - data/${scale}/results
      - data/${scale}/costs
      - src/shiftlab/report
      - src/shiftlab/data
      - src/shiftlab/models
      - src/shiftlab/papers
      - src/shiftlab/pipeline
      - src/shiftlab/runs
      - src/shiftlab/errors.py
      - src/shiftlab/files.py
      - src/shiftlab/schema.py
      - src/shiftlab/tensorfile.py
    params:
      - params.yaml:  # every key, so that a misspelt one cannot pass unchecked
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
