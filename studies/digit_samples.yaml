# The committed digit results of the real scale were computed with these lines added to params.yaml.
# Without them, `make real` downloads the whole sets. The samples are not shipped.
datasets:
  svhn_sample:  # 4,434 and 1,952 digits, cropped from SVHN's photographs (Netzer et al., 2011)
    kind: arrays
    label: a sample of SVHN
    train: $SHIFTLAB_DATA/svhn_train.npz
    test: $SHIFTLAB_DATA/svhn_test.npz
  mnist_m_sample:  # the first 2,000 test images of the release at 32 px
    kind: arrays
    label: a sample of MNIST-M
    test: $SHIFTLAB_DATA/mnistm_test_2k.npz
  # These two are whole test splits.
  mnist_test: {kind: arrays, label: a copy of MNIST, test: $SHIFTLAB_DATA/mnist_test.npz}
  usps_test: {kind: arrays, label: a copy of USPS, test: $SHIFTLAB_DATA/usps_test.npz}
models:
  resnet26_svhn_sample:
    source: svhn_sample
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_svhn_sample.safetensors
scales:
  real:
    roles: {svhn: svhn_sample, mnist: mnist_test, mnist_m: mnist_m_sample, usps: usps_test}
