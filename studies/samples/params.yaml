# Two small studies on samples of real digits and photographs. `shiftlab redraw --scale digits`
# (or photos) in this folder draws them again. To run them, copy this file into a study made by
# `shiftlab init`, and put these under $SHIFTLAB_DATA. Another sample gives slightly other numbers.
#
# svhn_train.npz, svhn_test.npz: 4,434 and 1,952 digits cropped from SVHN's photographs (Netzer et
#   al., 2011), which is 6 % of its training split.
# mnist_test.npz, mnistm_test_2k.npz, usps_test.npz: the test splits of MNIST and USPS, and the
#   first 2,000 of MNIST-M's.
# imagenet_photographs/<wnid>/: one photograph of every tenth ImageNet class, from
#   EliSchwartz/imagenet-sample-images, as a central square of 256 px. They are probably training
#   images, and so easier than the published ones. With 100 of them a cell has a standard error of
#   up to 5 points, so read the ranking and not the cells.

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
    recipe: {epochs: 6, batch_size: 32, optimizer: nesterov, lr: 0.05, schedule: cosine, drops: [], warmup: 60, crop: 2, precision: auto}
  resnet50_photos: {like: resnet50, label: ResNet-50, source: photos}

scales:
  digits:
    tables: [nhl_m4]
    keep_results: true
    grid: {seeds: [1], images: 2000, precision: auto}
    roles: {resnet26_svhn: resnet26_sample, mnist: mnist_test, mnist_m: mnist_m_sample, usps: usps_test}
  photos:
    tables: [cfa_13]
    keep_results: true
    grid:
      precision: auto
      skip: [resnet101, vit_b16, vit_l16, deit_s16, deit_b16, mixer_b16, mixer_l16, vit_b16_augreg,
        vit_l16_augreg, beit_b16, beit_l16]
    roles: {resnet50: resnet50_photos, imagenet_c: photos_generated}
