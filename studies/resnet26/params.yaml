# The training of the ResNet-26 that shiftlab ships, in two parts that take 100 core-minutes.
# Copy this file into a study made by `shiftlab init`, and run `shiftlab init --upgrade`, which adds
# the lines that DVC reads. Run `dvc repro finetune`, and again with `scale: second`. The result is
# data/second/models/second.safetensors.

scale: first

methods: {}
own_methods: {}
datasets: {}

models:
  first:
    like: resnet26
    recipe: &recipe
      {epochs: 14, batch_size: 64, optimizer: nesterov, lr: 0.08, schedule: cosine, drops: [], warmup: 800, crop: 2}
  second:
    like: resnet26
    weights: data/first/models/first.safetensors
    recipe: {<<: *recipe, epochs: 8, lr: 0.03, warmup: 200, seed: 1, precision: bf16}

comparisons:
  first: {model: first, targets: [clean], methods: [source]}
  second: {model: second, targets: [clean], methods: [source]}

scales:
  first: {tables: [own_first], roles: {}, grid: {}}
  second: {tables: [own_second], roles: {}, grid: {}}
