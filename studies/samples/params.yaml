# Two small studies on samples of real digits and photographs. docs/reproduction.md says where the
# files under $SHIFTLAB_DATA come from, and how to run them.

scale: digits

methods: {}
own_methods: {}
comparisons: {}

datasets:
  svhn_sample:
    kind: arrays
    label: a sample of SVHN
    train: $SHIFTLAB_DATA/svhn_train.npz
    test: $SHIFTLAB_DATA/svhn_test.npz
  mnist_test: {kind: arrays, label: MNIST, test: $SHIFTLAB_DATA/mnist_test.npz}
  mnist_m_sample: {kind: arrays, label: a sample of MNIST-M, test: $SHIFTLAB_DATA/mnistm_test_2k.npz}
  usps_test: {kind: arrays, label: USPS, test: $SHIFTLAB_DATA/usps_test.npz}
  photos: {kind: folder, label: ImageNet, test: $SHIFTLAB_DATA/imagenet_photographs}
  photos_generated:
    kind: corrupted
    label: ImageNet photographs with generated corruptions
    base: photos
    constants: 224
    jpeg: 85

models:
  resnet26_sample:
    like: resnet26_svhn
    label: ResNet-26 (6 epochs)
    source: svhn_sample
    recipe: {epochs: 6, batch_size: 32, optimizer: nesterov, lr: 0.05, schedule: cosine, drops: [], warmup: 60, crop: 2}
  resnet50_photos: {like: resnet50, label: ResNet-50, source: photos}

scales:
  digits:
    tables: [nhl_m4]
    keep_results: true
    grid: {seeds: [1], images: 2000}
    roles: {resnet26_svhn: resnet26_sample, mnist: mnist_test, mnist_m: mnist_m_sample, usps: usps_test}
  photos:
    tables: [cfa_13]
    keep_results: true
    grid:
      skip: [resnet101, vit_b16, vit_l16, deit_s16, deit_b16, mixer_b16, mixer_l16, vit_b16_augreg,
        vit_l16_augreg, beit_b16, beit_l16]
    roles: {resnet50: resnet50_photos, imagenet_c: photos_generated}
