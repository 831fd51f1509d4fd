# Whether our corruptions rank at 224 px as ImageNet-C's do. ranking.md has the result. To run it,
# copy this file into a new folder, run `shiftlab init --upgrade` and `dvc repro` there, after
# putting one photograph of every tenth ImageNet class in
# $SHIFTLAB_DATA/imagenet_photographs/<wnid>/.
#
# Ours are from EliSchwartz/imagenet-sample-images, as central squares of 256 px, and are not
# shipped. They are probably training images, and so easier than the published ones. With 100 of
# them a cell has a standard error of up to 5 points, so read the ranking and not the cells.

scale: photos

methods: {}
own_methods: {}
comparisons: {}

datasets:
  photos: {kind: folder, label: ImageNet, test: $SHIFTLAB_DATA/imagenet_photographs}
  photos_generated:
    kind: corrupted
    label: ImageNet photographs with generated corruptions
    base: photos
    constants: 224
    jpeg: 85

models:
  resnet50_photos: {like: resnet50, label: ResNet-50, source: photos}

scales:
  photos:
    tables: [cfa_13]
    grid:
      precision: auto
      skip: [resnet101, vit_b16, vit_l16, deit_s16, deit_b16, mixer_b16, mixer_l16, vit_b16_augreg,
        vit_l16_augreg, beit_b16, beit_l16]
    roles: {resnet50: resnet50_photos, imagenet_c: photos_generated}
