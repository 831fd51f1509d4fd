# Real models and real images on a CPU: the runs behind docs/reproduction.md, which also says
# where the files under $SHIFTLAB_DATA come from. Each scale is one section of that page.

scale: vit

methods: {source: {}, t3a: {}, tent: {}, pl: {}, shot_im: {}, tfa: {}, cfa_f: {}, cfa_c: {},
  cfa: {}, norm: {}, dua: {}, ttt: {}, nhl: {}, oracle: {}, eata: {}, sar: {}, deyo: {}, roid: {}}
own_methods: {}

datasets:
  cifar:
    kind: arrays
    label: CIFAR-10
    train: $SHIFTLAB_DATA/cifar10_train_10k.npz
    test: $SHIFTLAB_DATA/cifar10_test.npz
  cifar_generated: {kind: corrupted, label: CIFAR-10 with generated corruptions, base: cifar, constants: 32}
  svhn_sample:
    kind: arrays
    label: a sample of SVHN
    train: $SHIFTLAB_DATA/svhn_train.npz
    test: $SHIFTLAB_DATA/svhn_test.npz
  mnist_test: {kind: arrays, label: MNIST, test: $SHIFTLAB_DATA/mnist_test.npz}
  mnist_m_sample: {kind: arrays, label: a sample of MNIST-M, test: $SHIFTLAB_DATA/mnistm_test_2k.npz}
  usps_test: {kind: arrays, label: USPS, test: $SHIFTLAB_DATA/usps_test.npz}
  photos: {kind: folder, label: ImageNet photographs, test: $SHIFTLAB_DATA/imagenet_1_per_class}
  photos_generated:
    {kind: corrupted, label: ImageNet photographs with generated corruptions, base: photos, constants: 224, jpeg: 85}
  other_photos: {kind: folder, label: other ImageNet photographs, test: $SHIFTLAB_DATA/imagenet_other_classes}
  other_photos_generated: {kind: corrupted, base: other_photos, constants: 224, jpeg: 85}

models:
  vit_cifar:
    like: vit_b16
    label: ViT-B/16 at 96 px
    source: cifar
    size: 96
    recipe: {steps: 156, batch_size: 64, optimizer: adamw, lr: 0.0001, warmup: 10, precision: bf16}
    stats_images: 2500
    fisher_images: 64
  vit_photos: {like: vit_b16, label: ViT-B/16, source: photos}
  resnet20:
    label: ResNet-20
    architecture: cifar_resnet20
    weights: $SHIFTLAB_DATA/cifar10_resnet20_weights.npz
    source: cifar
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 8.27
    stats_images: 5000
  resnet26_sample:
    like: resnet26_svhn
    label: ResNet-26
    source: svhn_sample
    recipe: {epochs: 15, batch_size: 64, drops: [9, 13], precision: bf16}

comparisons:
  vit:
    title: CFA on ViT-B/16
    model: vit_cifar
    targets: [cifar_generated]
    corruptions: [gaussian_noise, defocus_blur, fog, contrast]
    methods: [source, t3a, tent, shot_im, cfa]
  resnet:
    title: NHL on ResNet-20
    model: resnet20
    targets: [cifar_generated]
    batch_size: 128
    methods:
      - source
      - norm
      - &tent {method: tent, label: Tent, settings: {optimizer: adam, lr: 0.001, clip: null, modulate: norms}}
      - dua
      - nhl
      - &no_step {method: nhl, label: NHL without the Hebbian step, settings: {hebbian_lr: 0}}
  digits:
    title: From SVHN to other digits
    model: resnet26_sample
    targets: [mnist_test, mnist_m_sample, usps_test]
    batch_size: 128
    methods: [source, norm, *tent, nhl, *no_step]
  photos:
    title: Generated corruptions on ImageNet photographs
    model: vit_photos
    targets: [photos_generated]
    methods: [source]
  outliers:
    title: The outliers again, on other photographs
    model: vit_photos
    targets: [other_photos_generated]
    corruptions: [brightness, contrast, jpeg_compression]
    methods: [source]
  roid_continual: &roid
    model: resnet20
    targets: [cifar_generated]
    order: continual
    methods:
      - roid
      - {method: roid, label: ROID with its authors' CIFAR optimiser, settings: {optimizer: adam, lr: 0.001}}
  roid_mixed: {<<: *roid, order: mixed}

scales:
  vit: {tables: [own_vit], roles: {}, grid: {seeds: [1], images: 5000, precision: bf16}}
  resnet: {tables: [own_resnet], roles: {}, grid: {seeds: [1], precision: bf16}}
  digits: {tables: [own_digits], roles: {}, grid: {seeds: [1, 2, 3], precision: bf16}}
  photos: {tables: [own_photos, own_outliers], roles: {}, grid: {precision: bf16}}
  later:
    tables: [later_02, later_04, own_roid_continual, own_roid_mixed]
    roles: {later_cnn: resnet20, later_data: cifar_generated}
    grid:
      seeds: [1]
      precision: bf16
      corruptions: [gaussian_noise, defocus_blur, fog, contrast]
      images: 512
      rate_factor: 25  # 782 updates in the CFA paper, 32 in a joined stream here
      thin: {later_small: {images: 64}}
