# The models that every study knows, written as `models` in params.yaml would have them.

half: &half {mean: 0.5, std: 0.5}
imagenet: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
shared:  # what several entries take over with `<<`
  - &backbone {<<: *half, source: imagenet, size: 224}
  - &cnn {<<: *half, source: cifar10, size: 32}
  - &cifar {lr: 0.1, weight_decay: 5e-4, clip: null, crop: 4, flip: true}
  - &dua {<<: *cifar, epochs: 150, batch_size: 256, schedule: step, drops: [75, 125]}
  - &wide {<<: *cifar, batch_size: 128, optimizer: nesterov}
  - &low_rank {epochs: 1, batch_size: 64, optimizer: adamw, lr: 3e-3, warmup: 50, flip: true, rank: 8, precision: auto}
  - &tiny {<<: *half, source: mnist5k, size: 32}
  - &adamw {optimizer: adamw, batch_size: 64, weight_decay: 0.05, warmup: 20, lr: 2e-3}
  - &patches {img_size: 32, patch_size: 16, embed_dim: 48, depth: 2, num_heads: 2, mlp_ratio: 2}

papers:
  resnet50: {<<: [*imagenet, *backbone], label: ResNet-50, architecture: resnet50, weights: resnet50.tv_in1k,
    width: 2048, parameters: 25_600_000, published_error: 24.8}
  resnet101: {<<: [*imagenet, *backbone], label: ResNet-101, architecture: resnet101, weights: resnet101.tv_in1k,
    width: 2048, parameters: 44_500_000, published_error: 23.4}
  vit_b16: &vit_b {<<: *backbone, label: ViT-B/16, architecture: vit_base_patch16_224,
    weights: google/vit-base-patch16-224, width: 768, parameters: 86_600_000, published_error: 18.6}
  vit_l16: &vit_l {<<: *backbone, label: ViT-L/16, architecture: vit_large_patch16_224,
    weights: google/vit-large-patch16-224, width: 1024, parameters: 304_300_000, published_error: 17.1}
  deit_s16: {<<: [*imagenet, *backbone], label: DeiT-S/16, architecture: deit_small_distilled_patch16_224,
    weights: deit_small_distilled_patch16_224.fb_in1k, width: 384, parameters: 22_400_000, published_error: 19.0}
  deit_b16: {<<: [*imagenet, *backbone], label: DeiT-B/16, architecture: deit_base_distilled_patch16_224,
    weights: deit_base_distilled_patch16_224.fb_in1k, width: 768, parameters: 87_300_000, published_error: 16.8}
  mixer_b16: {<<: *backbone, label: MLP-Mixer-B/16, architecture: mixer_b16_224,
    weights: mixer_b16_224.goog_in21k_ft_in1k, width: 768, parameters: 59_900_000, published_error: 23.5}
  mixer_l16: {<<: *backbone, label: MLP-Mixer-L/16, architecture: mixer_l16_224,
    weights: mixer_l16_224.goog_in21k_ft_in1k, width: 1024, parameters: 208_200_000, published_error: 28.2}
  vit_b16_augreg: {<<: *vit_b, label: ViT-B/16 AugReg, weights: vit_base_patch16_224.augreg_in21k_ft_in1k,
    published_error: 15.6}
  vit_l16_augreg: {<<: *vit_l, label: ViT-L/16 AugReg, weights: vit_large_patch16_224.augreg_in21k_ft_in1k,
    published_error: 14.3}
  # Not in the CFA paper: the checkpoint on which the later methods are usually reported.
  vit_b16_augreg2: {<<: *vit_b, label: ViT-B/16 AugReg2, weights: vit_base_patch16_224.augreg2_in21k_ft_in1k,
    published_error: null}
  beit_b16: {<<: *backbone, label: BeiT-B/16, architecture: beit_base_patch16_224,
    weights: beit_base_patch16_224.in22k_ft_in22k_in1k, width: 768, parameters: 86_500_000, published_error: 15.0}
  beit_l16: {<<: *backbone, label: BeiT-L/16, architecture: beit_large_patch16_224,
    weights: beit_large_patch16_224.in22k_ft_in22k_in1k, width: 1024, parameters: 304_400_000, published_error: 12.7}
  vit_b16_cifar100: &in21k {<<: *vit_b, weights: vit_base_patch16_224.orig_in21k, source: cifar100,
    recipe: {steps: 2000, warmup: 500, micro_batch: 64}, published_error: 6.8}
  vit_b16_cifar10: {<<: *in21k, source: cifar10, recipe: {steps: 1000, warmup: 200, micro_batch: 64}, published_error: 1.1}
  vit_b16_svhn: {<<: *in21k, source: svhn, published_error: 3.0}

  resnet26: &resnet26 {<<: *cnn, label: ResNet-26, architecture: resnet26, width: 64, parameters: 366_938, recipe: *dua}
  resnet26_ttt: {<<: *resnet26, label: ResNet-26 (GroupNorm), architecture: resnet26_ttt, parameters: 644_766,
    recipe: {<<: *dua, batch_size: 128, rotation: all}}
  resnet26_svhn: {<<: *resnet26, source: svhn, recipe: {<<: *dua, flip: false}}
  wrn28_10: {<<: *cnn, label: WRN-28-10, architecture: wrn28_10, width: 640, parameters: 36_479_194, mean: 0, std: 1,
    weights: "https://drive.usercontent.google.com/download?id=1t98aEuzeTL8P7Kpd5DIrCoCL21BNZUhC&export=download&confirm=t",
    origin: RobustBench Standard, published_error: 5.22}
  wrn40_2: &wrn40_2 {<<: *cnn, label: WRN-40-2, architecture: wrn40_2, width: 128, parameters: 2_243_546,
    weights: "https://drive.usercontent.google.com/download?id=1wy7gSRsUZzCzj8QhmTbcnwmES_2kkNph&export=download&confirm=t",
    origin: RobustBench Hendrycks2020AugMix_WRN, published_error: 4.92}
  wrn40_2_cifar100: {<<: *wrn40_2, source: cifar100, parameters: 2_255_156, published_error: 23.72,
    weights: "https://drive.usercontent.google.com/download?id=1XpFFdCdU9LcDtcyNfo6_BV1RZHKKkBVE&export=download&confirm=t"}
  resnet18: {<<: [*imagenet, *backbone], label: ResNet-18, architecture: resnet18, width: 512, parameters: 11_689_512,
    weights: "https://drive.usercontent.google.com/download?id=1OThCOQCOxY6lAgxZxgiK3YuZDD7PPfPx&export=download&confirm=t",
    origin: RobustBench Salman2020Do_R18, published_error: 47.08}
  resnet18_ttt: {<<: [*imagenet, *backbone], label: ResNet-18 (GroupNorm), architecture: resnet18_ttt, width: 512,
    parameters: 20_085_292, recipe: {<<: *dua, epochs: 90, drops: [30, 60], weight_decay: 1e-4, crop: 0,
      resized_crop: true, rotation: one, micro_batch: 64}}
  svhn_cnn: {<<: *cnn, label: SVHN CNN, architecture: svhn_cnn, source: svhn, width: 256, parameters: 584_746,
    recipe: {epochs: 150, batch_size: 200, optimizer: adam, lr: 1e-3, weight_decay: 1e-3, clip: null, schedule: step,
      drops: [80, 120]}}

# The recipes that stand in for a checkpoint when params.yaml sets its `weights` to null.
from_scratch:
  wrn28_10: {<<: *wide, epochs: 200, schedule: step, drops: [60, 120, 160], drop_factor: 0.2}
  wrn40_2: &augmix {<<: *wide, epochs: 100, final_lr: 1e-6, augmix: true}
  wrn40_2_cifar100: *augmix

# Real networks, within what a CPU can train in an hour or two. Results are tied to exact weights, and a training on
# another CPU would give others, so those of the committed reports ship as `trained` files.
real:
  vit_ti16_cifar100:
    <<: *half
    label: ViT-Ti/16 at 96 px
    architecture: vit_tiny_patch16_224
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    source: cifar100
    size: 96
    width: 192
    parameters: 5_500_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_cifar100.safetensors
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
  vit_ti16_cifar10:
    <<: *half
    label: ViT-Ti/16 at 96 px
    architecture: vit_tiny_patch16_224
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    source: cifar10
    size: 96
    width: 192
    parameters: 5_500_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_cifar10.safetensors
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
  vit_ti16_painted:
    <<: *half
    label: ViT-Ti/16 at 96 px (painted digits)
    architecture: vit_tiny_patch16_224
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    source: mnist5k_painted
    size: 96
    width: 192
    parameters: 5_500_000
    recipe: {<<: *low_rank, epochs: 5, flip: false}
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_painted.safetensors
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
  vit_ti16_48px_cifar100:
    <<: *half
    label: ViT-Ti/16 at 48 px
    architecture: vit_tiny_patch16_224
    weights: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    source: cifar100
    size: 48
    width: 192
    parameters: 5_500_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_ti16_48px_cifar100.safetensors
    origin: timm vit_tiny_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
  vit_s16_cifar100:
    <<: *half
    label: ViT-S/16 at 96 px
    architecture: vit_small_patch16_224
    weights: vit_small_patch16_224.augreg_in21k_ft_in1k
    source: cifar100
    size: 96
    width: 384
    parameters: 21_600_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/vit_s16_cifar100.safetensors
    origin: timm vit_small_patch16_224.augreg_in21k_ft_in1k, with a low-rank update that shiftlab ships
  deit_ti16_cifar100:
    <<: *imagenet
    label: DeiT-Ti/16 at 96 px
    architecture: deit_tiny_patch16_224
    weights: deit_tiny_patch16_224.fb_in1k
    source: cifar100
    size: 96
    width: 192
    parameters: 5_500_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/deit_ti16_cifar100.safetensors
    origin: timm deit_tiny_patch16_224.fb_in1k, with a low-rank update that shiftlab ships
  deit_s16_cifar100:
    <<: *imagenet
    label: DeiT-S/16 at 96 px
    architecture: deit_small_patch16_224
    weights: deit_small_patch16_224.fb_in1k
    source: cifar100
    size: 96
    width: 384
    parameters: 21_600_000
    recipe: *low_rank
    stats_images: 10_000
  resnet18_cifar100:
    <<: *imagenet
    label: ResNet-18 at 64 px
    architecture: resnet18
    weights: resnet18.a1_in1k
    source: cifar100
    size: 64
    width: 512
    parameters: 11_200_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet18_cifar100.safetensors
    origin: timm resnet18.a1_in1k, with a low-rank update that shiftlab ships
  resnet18_32px_cifar100:
    <<: *imagenet
    label: ResNet-18 at 32 px
    architecture: resnet18
    weights: resnet18.a1_in1k
    source: cifar100
    size: 32
    width: 512
    parameters: 11_200_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet18_32px_cifar100.safetensors
    origin: timm resnet18.a1_in1k, with a low-rank update that shiftlab ships
  resnet50_cifar100:
    <<: *imagenet
    label: ResNet-50 at 96 px
    architecture: resnet50
    weights: resnet50.a1_in1k
    source: cifar100
    size: 96
    width: 2048
    parameters: 23_700_000
    recipe: *low_rank
    stats_images: 10_000
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet50_cifar100.safetensors
    origin: timm resnet50.a1_in1k, with a low-rank update that shiftlab ships
  resnet26_cifar100:
    <<: *resnet26
    label: ResNet-26 (16 epochs on CIFAR-100)
    weights: $SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors
    source: cifar100
    recipe: {epochs: 16, batch_size: 64, optimizer: nesterov, lr: 0.05, warmup: 400, weight_decay: 5e-4, clip: null,
      crop: 2, flip: true, precision: auto}
    stats_images: 5000
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_cifar100.safetensors
    origin: shipped with shiftlab, trained from its CIFAR-10 network
  resnet26_painted:
    <<: *resnet26
    label: ResNet-26 (painted digits)
    source: mnist5k_painted
    recipe: {epochs: 20, batch_size: 32, optimizer: nesterov, lr: 0.05, warmup: 60, weight_decay: 5e-4, clip: null,
      crop: 2, precision: auto}
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_painted.safetensors
    origin: shipped with shiftlab, trained on 3,000 digits
  resnet26_short: {<<: *resnet26, label: ResNet-26 (22 epochs), recipe: null, stats_images: 5000,
    weights: $SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors,  # made in studies/resnet26
    origin: "shipped with shiftlab, trained by a shortened recipe"}
  resnet26_svhn_sample: {<<: *resnet26, label: ResNet-26 (8 short epochs), source: svhn,
    recipe: {epochs: 8, batch_size: 32, optimizer: nesterov, lr: 0.05, warmup: 60, weight_decay: 5e-4, clip: null,
      crop: 2, precision: auto},
    trained: $SHIFTLAB_PACKAGE/models/trained/resnet26_svhn_sample.safetensors,
    origin: "shipped with shiftlab, trained on 4,434 digits of SVHN"}
  resnet26_gn: {<<: *resnet26, label: ResNet-26 with GroupNorm, options: {groups: 8}, recipe: null, stats_images: 5000,
    weights: "https://raw.githubusercontent.com/zhangmarvin/memo/228b290/cifar-10-exps/results/cifar10_rn26_gn/ckpt.pth",
    checksum: 272f183ab9ba6624480da6e7779ccc0ccda647b06b3c3134a1f670b142f36403,
    origin: Marvin Zhang's checkpoint for MEMO, published_error: 9.17}
  vit_b16_96px: {<<: *vit_b, label: ViT-B/16 at 96 px, source: cifar10, size: 96, published_error: null,
    recipe: {steps: 120, batch_size: 32, optimizer: adamw, lr: 1e-4, warmup: 12, precision: auto},
    stats_images: 1000, fisher_images: 64}

# A small member of each paper model's family, trained in seconds. timm fixes the stem of its ResNets and the whole
# shape of its Mixers, so those are built from our own networks.
tiny:
  tiny_resnet18: &tiny_resnet {<<: [*imagenet, *tiny], label: tiny ResNet, architecture: resnet18,
    options: &stages {blocks: [1, 1, 1, 1], widths: [8, 16, 24, 32]}, recipe: &fast {<<: *adamw, steps: 200, lr: 0.01}}
  tiny_resnet18_ttt: {<<: *tiny_resnet, label: tiny ResNet (GroupNorm), architecture: resnet18_ttt,
    options: {<<: *stages, groups: 2}, recipe: &turned {<<: *fast, rotation: one}}
  tiny_resnet50: {<<: *tiny_resnet, label: tiny bottleneck ResNet, options: {<<: *stages, bottleneck: true}}
  tiny_resnet101: {<<: *tiny_resnet, label: tiny deeper bottleneck ResNet,
    options: {<<: *stages, blocks: [1, 1, 2, 1], bottleneck: true}}
  # The main ViTs have sixteen patches in place of four: slower to train, but more like a real ViT under shift.
  tiny_vit_b16: &tiny_vit {<<: *tiny, label: tiny ViT, architecture: vit_base_patch16_224,
    options: &sixteen {<<: *patches, patch_size: 8, weight_init: jax}, recipe: {<<: *adamw, steps: 600}}
  tiny_vit_l16: {<<: *tiny, label: tiny wider ViT, architecture: vit_large_patch16_224,
    options: {<<: *sixteen, embed_dim: 64}, recipe: {<<: *adamw, steps: 400}}
  tiny_vit_b16_cifar10: {<<: *tiny_vit, label: tiny ViT (second seed), recipe: {<<: *adamw, steps: 500, seed: 1}}
  tiny_vit_b16_cifar100: {<<: *tiny_vit, label: tiny ViT (UCI digits), source: uci_digits, options: *patches,
    recipe: {<<: *adamw, steps: 200}}
  tiny_vit_b16_svhn: {<<: *tiny_vit, label: tiny ViT (painted digits), source: mnist5k_painted, options: *patches,
    recipe: {<<: *adamw, steps: 400}}
  tiny_vit_b16_augreg: &tiny_augreg {<<: *tiny_vit, label: tiny augmented ViT, options: *patches,
    recipe: {<<: *adamw, steps: 400, crop: 1}}
  tiny_vit_l16_augreg: {<<: *tiny_augreg, label: tiny wider augmented ViT, architecture: vit_large_patch16_224,
    options: {<<: *patches, embed_dim: 64}}
  tiny_beit_b16: &tiny_beit {<<: *tiny, label: tiny BeiT, architecture: beit_base_patch16_224, options: *patches,
    recipe: {<<: *adamw, steps: 300}}
  tiny_beit_l16: {<<: *tiny_beit, label: tiny wider BeiT, architecture: beit_large_patch16_224,
    options: {<<: *patches, embed_dim: 64}}
  tiny_deit_b16: &tiny_deit {<<: [*imagenet, *tiny_beit], label: tiny DeiT, architecture: deit_base_distilled_patch16_224}
  tiny_deit_s16: {<<: *tiny_deit, label: tiny narrower DeiT, architecture: deit_small_distilled_patch16_224,
    options: {<<: *patches, embed_dim: 32}}
  tiny_mixer_b16: &tiny_mixer {<<: *tiny, label: tiny MLP-Mixer, architecture: mixer, recipe: {<<: *adamw, steps: 250, lr: 5e-3},
    options: &mixing {img_size: 32, patch_size: 8, embed_dim: 48, num_blocks: 2, mlp_ratio: [0.5, 2]}}
  tiny_mixer_l16: {<<: *tiny_mixer, label: tiny wider MLP-Mixer, options: {<<: *mixing, embed_dim: 64}}
  tiny_resnet26: &tiny_preact {<<: *tiny, label: tiny pre-activation ResNet, architecture: resnet26,
    options: &preact {blocks: 1, widths: [8, 16, 32], stem_stride: 2}, recipe: *fast}
  tiny_resnet26_ttt: {<<: *tiny, label: tiny pre-activation ResNet (GroupNorm), architecture: resnet26_ttt,
    options: {<<: *preact, groups: 2}, recipe: *turned}
  tiny_resnet26_svhn: {<<: *tiny_preact, label: tiny pre-activation ResNet (painted digits), source: mnist5k_painted}
  tiny_wrn28_10: {<<: *tiny, label: tiny WRN, architecture: wrn28_10, mean: 0, std: 1,
    options: {<<: *preact, widths: [8, 16, 48], stem: 8}, recipe: *fast}
  tiny_wrn40_2: &tiny_augmix {<<: *tiny, label: tiny AugMix WRN, architecture: wrn40_2, options: {<<: *preact, stem: 8},
    recipe: {<<: *adamw, steps: 120, batch_size: 32, lr: 0.02, augmix: true}}
  tiny_wrn40_2_cifar100: {<<: *tiny_augmix, label: tiny AugMix WRN (UCI digits), source: uci_digits}
