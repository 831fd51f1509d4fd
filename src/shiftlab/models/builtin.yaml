# The models that every study knows, written as `models` in params.yaml would have them.
# Each entry is whole. docs/models.md explains the keys, and gives the defaults of those left out.
# Write a small number as 0.001: this file's parser reads 1e-3 as text.

# The models of the papers. One that a study leaves unchanged counts as official.
papers:
  resnet50:
    label: ResNet-50
    architecture: resnet50
    width: 2048
    parameters: 25_600_000
    weights: resnet50.tv_in1k
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 24.8

  resnet101:
    label: ResNet-101
    architecture: resnet101
    width: 2048
    parameters: 44_500_000
    weights: resnet101.tv_in1k
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 23.4

  vit_b16:
    label: ViT-B/16
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: google/vit-base-patch16-224
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 18.6

  vit_l16:
    label: ViT-L/16
    architecture: vit_large_patch16_224
    width: 1024
    parameters: 304_300_000
    weights: google/vit-large-patch16-224
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 17.1

  deit_s16:
    label: DeiT-S/16
    architecture: deit_small_distilled_patch16_224
    width: 384
    parameters: 22_400_000
    weights: deit_small_distilled_patch16_224.fb_in1k
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 19.0

  deit_b16:
    label: DeiT-B/16
    architecture: deit_base_distilled_patch16_224
    width: 768
    parameters: 87_300_000
    weights: deit_base_distilled_patch16_224.fb_in1k
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 16.8

  mixer_b16:
    label: MLP-Mixer-B/16
    architecture: mixer_b16_224
    width: 768
    parameters: 59_900_000
    weights: mixer_b16_224.goog_in21k_ft_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 23.5

  mixer_l16:
    label: MLP-Mixer-L/16
    architecture: mixer_l16_224
    width: 1024
    parameters: 208_200_000
    weights: mixer_l16_224.goog_in21k_ft_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 28.2

  vit_b16_augreg:
    label: ViT-B/16 AugReg
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: vit_base_patch16_224.augreg_in21k_ft_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 15.6

  vit_l16_augreg:
    label: ViT-L/16 AugReg
    architecture: vit_large_patch16_224
    width: 1024
    parameters: 304_300_000
    weights: vit_large_patch16_224.augreg_in21k_ft_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 14.3

  # Not in the CFA paper: the checkpoint on which the later methods are usually reported.
  vit_b16_augreg2:
    label: ViT-B/16 AugReg2
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: vit_base_patch16_224.augreg2_in21k_ft_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5

  beit_b16:
    label: BeiT-B/16
    architecture: beit_base_patch16_224
    width: 768
    parameters: 86_500_000
    weights: beit_base_patch16_224.in22k_ft_in22k_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 15.0

  beit_l16:
    label: BeiT-L/16
    architecture: beit_large_patch16_224
    width: 1024
    parameters: 304_400_000
    weights: beit_large_patch16_224.in22k_ft_in22k_in1k
    source: imagenet
    size: 224
    mean: 0.5
    std: 0.5
    published_error: 12.7

  vit_b16_cifar100:
    label: ViT-B/16
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: vit_base_patch16_224.orig_in21k
    source: cifar100
    size: 224
    mean: 0.5
    std: 0.5
    recipe:
      steps: 2000
      micro_batch: 64
      warmup: 500
    published_error: 6.8

  vit_b16_cifar10:
    label: ViT-B/16
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: vit_base_patch16_224.orig_in21k
    source: cifar10
    size: 224
    mean: 0.5
    std: 0.5
    recipe:
      steps: 1000
      micro_batch: 64
      warmup: 200
    published_error: 1.1

  vit_b16_svhn:
    label: ViT-B/16
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: vit_base_patch16_224.orig_in21k
    source: svhn
    size: 224
    mean: 0.5
    std: 0.5
    recipe:
      steps: 2000
      micro_batch: 64
      warmup: 500
    published_error: 3.0

  resnet26:
    label: ResNet-26
    architecture: resnet26
    width: 64
    parameters: 366_938
    source: cifar10
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 150
      batch_size: 256
      lr: 0.1
      weight_decay: 0.0005
      clip: null
      schedule: step
      drops: [75, 125]
      crop: 4
      flip: true

  resnet26_ttt:
    label: ResNet-26 (GroupNorm)
    architecture: resnet26_ttt
    width: 64
    parameters: 644_766
    source: cifar10
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 150
      batch_size: 128
      lr: 0.1
      weight_decay: 0.0005
      clip: null
      schedule: step
      drops: [75, 125]
      crop: 4
      flip: true
      rotation: all

  resnet26_svhn:
    label: ResNet-26
    architecture: resnet26
    width: 64
    parameters: 366_938
    source: svhn
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 150
      batch_size: 256
      lr: 0.1
      weight_decay: 0.0005
      clip: null
      schedule: step
      drops: [75, 125]
      crop: 4
      flip: false

  wrn28_10:
    label: WRN-28-10
    architecture: wrn28_10
    width: 640
    parameters: 36_479_194
    weights: "https://drive.usercontent.google.com/download?id=1t98aEuzeTL8P7Kpd5DIrCoCL21BNZUhC&export=download&confirm=t"
    origin: RobustBench Standard
    source: cifar10
    size: 32
    mean: 0
    std: 1
    published_error: 5.22

  wrn40_2:
    label: WRN-40-2
    architecture: wrn40_2
    width: 128
    parameters: 2_243_546
    weights: "https://drive.usercontent.google.com/download?id=1wy7gSRsUZzCzj8QhmTbcnwmES_2kkNph&export=download&confirm=t"
    origin: RobustBench Hendrycks2020AugMix_WRN
    source: cifar10
    size: 32
    mean: 0.5
    std: 0.5
    published_error: 4.92

  wrn40_2_cifar100:
    label: WRN-40-2
    architecture: wrn40_2
    width: 128
    parameters: 2_255_156
    weights: "https://drive.usercontent.google.com/download?id=1XpFFdCdU9LcDtcyNfo6_BV1RZHKKkBVE&export=download&confirm=t"
    origin: RobustBench Hendrycks2020AugMix_WRN
    source: cifar100
    size: 32
    mean: 0.5
    std: 0.5
    published_error: 23.72

  resnet18:
    label: ResNet-18
    architecture: resnet18
    width: 512
    parameters: 11_689_512
    weights: "https://drive.usercontent.google.com/download?id=1OThCOQCOxY6lAgxZxgiK3YuZDD7PPfPx&export=download&confirm=t"
    origin: RobustBench Salman2020Do_R18
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    published_error: 47.08

  resnet18_ttt:
    label: ResNet-18 (GroupNorm)
    architecture: resnet18_ttt
    width: 512
    parameters: 20_085_292
    source: imagenet
    size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 90
      batch_size: 256
      micro_batch: 64
      lr: 0.1
      weight_decay: 0.0001
      clip: null
      schedule: step
      drops: [30, 60]
      crop: 0
      resized_crop: true
      flip: true
      rotation: one

  svhn_cnn:
    label: SVHN CNN
    architecture: svhn_cnn
    width: 256
    parameters: 584_746
    source: svhn
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 150
      batch_size: 200
      optimizer: adam
      lr: 0.001
      weight_decay: 0.001
      clip: null
      schedule: step
      drops: [80, 120]

# The recipes that stand in for a checkpoint when params.yaml sets its `weights` to null.
from_scratch:
  wrn28_10:
    epochs: 200
    batch_size: 128
    optimizer: nesterov
    lr: 0.1
    weight_decay: 0.0005
    clip: null
    schedule: step
    drops: [60, 120, 160]
    drop_factor: 0.2
    crop: 4
    flip: true

  wrn40_2:
    epochs: 100
    batch_size: 128
    optimizer: nesterov
    lr: 0.1
    weight_decay: 0.0005
    clip: null
    final_lr: 0.000001
    crop: 4
    flip: true
    augmix: true

  wrn40_2_cifar100:
    epochs: 100
    batch_size: 128
    optimizer: nesterov
    lr: 0.1
    weight_decay: 0.0005
    clip: null
    final_lr: 0.000001
    crop: 4
    flip: true
    augmix: true

# Real networks, within what a CPU can train in an hour or two. Results are tied to exact weights, and a training on
# another CPU would give others, so those of the committed reports ship as `trained` files.
real:
  vit_ti16_cifar100:
    label: ViT-Ti/16 at 96 px
    architecture: vit_tiny_patch16_224
    width: 192
    parameters: 5_500_000
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 96
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_cifar100.safetensors
    stats_images: 10_000

  vit_ti16_cifar10:
    label: ViT-Ti/16 at 96 px
    architecture: vit_tiny_patch16_224
    width: 192
    parameters: 5_500_000
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
    source: cifar10
    size: 96
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_cifar10.safetensors
    stats_images: 10_000

  vit_ti16_painted:
    label: ViT-Ti/16 at 96 px (painted digits)
    architecture: vit_tiny_patch16_224
    width: 192
    parameters: 5_500_000
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
    source: mnist5k_painted
    size: 96
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 5
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: false
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_painted.safetensors

  vit_ti16_48px_cifar100:
    label: ViT-Ti/16 at 48 px
    architecture: vit_tiny_patch16_224
    width: 192
    parameters: 5_500_000
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 48
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_48px_cifar100.safetensors
    stats_images: 10_000

  vit_s16_cifar100:
    label: ViT-S/16 at 96 px
    architecture: vit_small_patch16_224
    width: 384
    parameters: 21_600_000
    weights: vit_small_patch16_224.augreg_in21k_ft_in1k
    origin: timm vit_small_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 96
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_s16_cifar100.safetensors
    stats_images: 10_000

  deit_ti16_cifar100:
    label: DeiT-Ti/16 at 96 px
    architecture: deit_tiny_patch16_224
    width: 192
    parameters: 5_500_000
    weights: deit_tiny_patch16_224.fb_in1k
    origin: timm deit_tiny_patch16_224.fb_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 96
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/deit_ti16_cifar100.safetensors
    stats_images: 10_000

  deit_s16_cifar100:
    label: DeiT-S/16 at 96 px
    architecture: deit_small_patch16_224
    width: 384
    parameters: 21_600_000
    weights: deit_small_patch16_224.fb_in1k
    source: cifar100
    size: 96
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    stats_images: 10_000

  resnet18_cifar100:
    label: ResNet-18 at 64 px
    architecture: resnet18
    width: 512
    parameters: 11_200_000
    weights: resnet18.a1_in1k
    origin: timm resnet18.a1_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 64
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet18_cifar100.safetensors
    stats_images: 10_000

  resnet18_32px_cifar100:
    label: ResNet-18 at 32 px
    architecture: resnet18
    width: 512
    parameters: 11_200_000
    weights: resnet18.a1_in1k
    origin: timm resnet18.a1_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet18_32px_cifar100.safetensors
    stats_images: 10_000

  resnet50_cifar100:
    label: ResNet-50 at 96 px
    architecture: resnet50
    width: 2048
    parameters: 23_700_000
    weights: resnet50.a1_in1k
    origin: timm resnet50.a1_in1k, with a low-rank update that shiftlab ships
    source: cifar100
    size: 96
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      epochs: 1
      batch_size: 64
      optimizer: adamw
      lr: 0.003
      warmup: 50
      flip: true
      rank: 8
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet50_cifar100.safetensors
    stats_images: 10_000

  resnet26_cifar100:
    label: ResNet-26 (16 epochs on CIFAR-100)
    architecture: resnet26
    width: 64
    parameters: 366_938
    weights: $SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors
    origin: shipped with shiftlab, trained from its CIFAR-10 network
    source: cifar100
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 16
      batch_size: 64
      optimizer: nesterov
      lr: 0.05
      weight_decay: 0.0005
      clip: null
      warmup: 400
      crop: 2
      flip: true
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_cifar100.safetensors
    stats_images: 5000

  resnet26_painted:
    label: ResNet-26 (painted digits)
    architecture: resnet26
    width: 64
    parameters: 366_938
    origin: shipped with shiftlab, trained on 3,000 digits
    source: mnist5k_painted
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 20
      batch_size: 32
      optimizer: nesterov
      lr: 0.05
      weight_decay: 0.0005
      clip: null
      warmup: 60
      crop: 2
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_painted.safetensors

  # Its weights were made in studies/resnet26.
  resnet26_short:
    label: ResNet-26 (22 epochs)
    architecture: resnet26
    width: 64
    parameters: 366_938
    weights: $SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors
    origin: shipped with shiftlab, trained by a shortened recipe
    source: cifar10
    size: 32
    mean: 0.5
    std: 0.5
    stats_images: 5000

  resnet26_svhn_sample:
    label: ResNet-26 (8 short epochs)
    architecture: resnet26
    width: 64
    parameters: 366_938
    origin: shipped with shiftlab, trained on 4,434 digits of SVHN
    source: svhn
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      epochs: 8
      batch_size: 32
      optimizer: nesterov
      lr: 0.05
      weight_decay: 0.0005
      clip: null
      warmup: 60
      crop: 2
      precision: auto
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_svhn_sample.safetensors

  resnet26_gn:
    label: ResNet-26 with GroupNorm
    architecture: resnet26
    options:
      groups: 8
    width: 64
    parameters: 366_938
    weights: "https://raw.githubusercontent.com/zhangmarvin/memo/228b290/cifar-10-exps/results/cifar10_rn26_gn/ckpt.pth"
    checksum: 272f183ab9ba6624480da6e7779ccc0ccda647b06b3c3134a1f670b142f36403
    origin: Marvin Zhang's checkpoint for MEMO
    source: cifar10
    size: 32
    mean: 0.5
    std: 0.5
    stats_images: 5000
    published_error: 9.17

  vit_b16_96px:
    label: ViT-B/16 at 96 px
    architecture: vit_base_patch16_224
    width: 768
    parameters: 86_600_000
    weights: google/vit-base-patch16-224
    source: cifar10
    size: 96
    mean: 0.5
    std: 0.5
    recipe:
      steps: 120
      batch_size: 32
      optimizer: adamw
      lr: 0.0001
      warmup: 12
      precision: auto
    stats_images: 1000
    fisher_images: 64

# A small member of each paper model's family, trained in seconds. timm fixes the stem of its ResNets and the whole
# shape of its Mixers, so those are built from our own networks.
tiny:
  tiny_resnet18:
    label: tiny ResNet
    architecture: resnet18
    options:
      blocks: [1, 1, 1, 1]
      widths: [8, 16, 24, 32]
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  tiny_resnet18_ttt:
    label: tiny ResNet (GroupNorm)
    architecture: resnet18_ttt
    options:
      blocks: [1, 1, 1, 1]
      widths: [8, 16, 24, 32]
      groups: 2
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20
      rotation: one

  tiny_resnet50:
    label: tiny bottleneck ResNet
    architecture: resnet18
    options:
      blocks: [1, 1, 1, 1]
      widths: [8, 16, 24, 32]
      bottleneck: true
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  tiny_resnet101:
    label: tiny deeper bottleneck ResNet
    architecture: resnet18
    options:
      blocks: [1, 1, 2, 1]
      widths: [8, 16, 24, 32]
      bottleneck: true
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  # The main ViTs have sixteen patches in place of four: slower to train, but more like a real ViT under shift.
  tiny_vit_b16:
    label: tiny ViT
    architecture: vit_base_patch16_224
    options:
      img_size: 32
      patch_size: 8
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
      weight_init: jax
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 600
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_vit_l16:
    label: tiny wider ViT
    architecture: vit_large_patch16_224
    options:
      img_size: 32
      patch_size: 8
      embed_dim: 64
      depth: 2
      num_heads: 2
      mlp_ratio: 2
      weight_init: jax
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 400
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_vit_b16_cifar10:
    label: tiny ViT (second seed)
    architecture: vit_base_patch16_224
    options:
      img_size: 32
      patch_size: 8
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
      weight_init: jax
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 500
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20
      seed: 1

  tiny_vit_b16_cifar100:
    label: tiny ViT (UCI digits)
    architecture: vit_base_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: uci_digits
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_vit_b16_svhn:
    label: tiny ViT (painted digits)
    architecture: vit_base_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k_painted
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 400
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_vit_b16_augreg:
    label: tiny augmented ViT
    architecture: vit_base_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 400
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20
      crop: 1

  tiny_vit_l16_augreg:
    label: tiny wider augmented ViT
    architecture: vit_large_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 64
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 400
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20
      crop: 1

  tiny_beit_b16:
    label: tiny BeiT
    architecture: beit_base_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 300
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_beit_l16:
    label: tiny wider BeiT
    architecture: beit_large_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 64
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 300
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_deit_b16:
    label: tiny DeiT
    architecture: deit_base_distilled_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 48
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 300
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_deit_s16:
    label: tiny narrower DeiT
    architecture: deit_small_distilled_patch16_224
    options:
      img_size: 32
      patch_size: 16
      embed_dim: 32
      depth: 2
      num_heads: 2
      mlp_ratio: 2
    source: mnist5k
    size: 32
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    recipe:
      steps: 300
      batch_size: 64
      optimizer: adamw
      lr: 0.002
      weight_decay: 0.05
      warmup: 20

  tiny_mixer_b16:
    label: tiny MLP-Mixer
    architecture: mixer
    options:
      img_size: 32
      patch_size: 8
      embed_dim: 48
      num_blocks: 2
      mlp_ratio: [0.5, 2]
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 250
      batch_size: 64
      optimizer: adamw
      lr: 0.005
      weight_decay: 0.05
      warmup: 20

  tiny_mixer_l16:
    label: tiny wider MLP-Mixer
    architecture: mixer
    options:
      img_size: 32
      patch_size: 8
      embed_dim: 64
      num_blocks: 2
      mlp_ratio: [0.5, 2]
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 250
      batch_size: 64
      optimizer: adamw
      lr: 0.005
      weight_decay: 0.05
      warmup: 20

  tiny_resnet26:
    label: tiny pre-activation ResNet
    architecture: resnet26
    options:
      blocks: 1
      widths: [8, 16, 32]
      stem_stride: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  tiny_resnet26_ttt:
    label: tiny pre-activation ResNet (GroupNorm)
    architecture: resnet26_ttt
    options:
      blocks: 1
      widths: [8, 16, 32]
      stem_stride: 2
      groups: 2
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20
      rotation: one

  tiny_resnet26_svhn:
    label: tiny pre-activation ResNet (painted digits)
    architecture: resnet26
    options:
      blocks: 1
      widths: [8, 16, 32]
      stem_stride: 2
    source: mnist5k_painted
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  tiny_wrn28_10:
    label: tiny WRN
    architecture: wrn28_10
    options:
      blocks: 1
      widths: [8, 16, 48]
      stem_stride: 2
      stem: 8
    source: mnist5k
    size: 32
    mean: 0
    std: 1
    recipe:
      steps: 200
      batch_size: 64
      optimizer: adamw
      lr: 0.01
      weight_decay: 0.05
      warmup: 20

  tiny_wrn40_2:
    label: tiny AugMix WRN
    architecture: wrn40_2
    options:
      blocks: 1
      widths: [8, 16, 32]
      stem_stride: 2
      stem: 8
    source: mnist5k
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 120
      batch_size: 32
      optimizer: adamw
      lr: 0.02
      weight_decay: 0.05
      warmup: 20
      augmix: true

  tiny_wrn40_2_cifar100:
    label: tiny AugMix WRN (UCI digits)
    architecture: wrn40_2
    options:
      blocks: 1
      widths: [8, 16, 32]
      stem_stride: 2
      stem: 8
    source: uci_digits
    size: 32
    mean: 0.5
    std: 0.5
    recipe:
      steps: 120
      batch_size: 32
      optimizer: adamw
      lr: 0.02
      weight_decay: 0.05
      warmup: 20
      augmix: true
