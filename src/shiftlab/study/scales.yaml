# What a scale takes over with `like`. Each key of params.yaml replaces the same one here.

quick:
  tables: [cfa, nhl, own]
  verdicts: false  # tiny models train differently on each CPU, which flips verdicts
  grid:
    seeds: [1, 2]
    rate_factor: 25  # on every SGD rate: 782 updates in the CFA paper, 32 here
    corruptions: [gaussian_noise, motion_blur, brightness, contrast]  # one of each family
    methods:  # a mirrored digit is another shape, and the papers' many copies cost too much
      dua: {flip: false, images: 40, copies: 16}
      roid: {flip: false}
      ttt: {flip: false, steps: 1, copies: 2}
    thin:
      cfa: {seeds: [1]}  # only the two headline comparisons show a spread
      cfa_02_imagenet_c: {seeds: [1, 2]}
      cfa_02:
        corruptions: [gaussian_noise, shot_noise, impulse_noise, defocus_blur, glass_blur,
          motion_blur, zoom_blur, snow, frost, fog, brightness, contrast, elastic_transform,
          pixelate, jpeg_compression]
      cfa_01: {corruptions: [gaussian_noise, brightness]}
      cfa_04: {corruptions: [gaussian_noise, brightness]}
      cfa_06: {corruptions: [gaussian_noise, brightness]}
      nhl: {seeds: [1], severities: [3, 5], images: 512}
      nhl_m1: {seeds: [1, 2]}
      nhl_s4: {corruptions: [gaussian_noise, contrast]}
      nhl_s5: {corruptions: [gaussian_noise, contrast]}
      nhl_s6: {corruptions: [gaussian_noise, contrast]}
  roles:  # what stands in for each of the papers' data sets and models
    imagenet_c: mnist5k_strong
    imagenet_c_5000: mnist5k_strong
    imagenet_noise: mnist5k_strong
    imagenet_sketch: uci_digits
    cifar10_c: mnist5k_c
    cifar100_c: uci_digits_c
    svhn: mnist5k_painted
    mnist: mnist5k
    mnist_m: mnist5k_blend
    usps: uci_digits
    vit_b16: tiny_vit_b16
    vit_l16: tiny_vit_l16
    vit_b16_cifar10: tiny_vit_b16_cifar10
    vit_b16_cifar100: tiny_vit_b16_cifar100
    vit_b16_svhn: tiny_vit_b16_svhn
    vit_b16_augreg: tiny_vit_b16_augreg
    vit_l16_augreg: tiny_vit_l16_augreg
    deit_s16: tiny_deit_s16
    deit_b16: tiny_deit_b16
    beit_b16: tiny_beit_b16
    beit_l16: tiny_beit_l16
    mixer_b16: tiny_mixer_b16
    mixer_l16: tiny_mixer_l16
    resnet50: tiny_resnet50
    resnet101: tiny_resnet101
    resnet18: tiny_resnet18
    resnet18_ttt: tiny_resnet18_ttt
    resnet26: tiny_resnet26
    resnet26_ttt: tiny_resnet26_ttt
    resnet26_svhn: tiny_resnet26_svhn
    wrn28_10: tiny_wrn28_10
    wrn40_2: tiny_wrn40_2
    wrn40_2_cifar100: tiny_wrn40_2_cifar100
    later_vit: tiny_vit_b16
    later_cnn: tiny_resnet26
    later_data: mnist5k_strong

real:
  tables: [cfa, nhl, benchmark, generated, own]
  keep_results: true
  grid:
    seeds: [1]
    precision: fp32
    confidences: false  # which keeps a run under 12 KB
    methods:
      cotta: {copies: 8}  # a quarter of its authors' augmentations
    thin:
      cfa:
        corruptions: &four [gaussian_noise, defocus_blur, snow, contrast]  # each family's first
        skip: [imagenet_sketch, deit_b16, mixer_b16, mixer_l16, vit_b16_augreg, vit_l16_augreg,
          beit_b16, beit_l16]
      cfa_01: {skip: [vit_l16]}
      cfa_02:
        corruptions: [gaussian_noise, shot_noise, impulse_noise, defocus_blur, glass_blur,
          motion_blur, zoom_blur, snow, frost, fog, brightness, contrast, elastic_transform,
          pixelate, jpeg_compression]
        skip: [imagenet_sketch, imagenet_c]
      cfa_02_cifar100_c: {seeds: [1, 2, 3], one_seed: [t3a, pl, tfa, cfa_f, cfa_c]}
      cfa_04: {skip: []}
      nhl: {skip: [ttt, wrn28_10, wrn40_2]}
      nhl_m1: {seeds: [1, 2, 3], one_seed: [norm, dua]}
      nhl_m3: {corruptions: *four, images: 5000}  # as many as in the paper
      nhl_m5: {corruptions: *four}
      nhl_s3: {corruptions: *four, images: 5000}
      nhl_s5: {corruptions: *four}
      nhl_s6: {corruptions: *four, images: 5000}
      benchmark_02: {images: 2000}  # the mixed and sorted streams; the continual one is whole
      benchmark_memo: {images: 40}
      benchmark_protocols: {images: 5000}  # 75,000 in a stream, so that RDumb resets
      benchmark_rounds: {corruptions: *four, images: 5000}
  roles:
    cifar10_c: cifar10_generated
    cifar100_c: cifar100_generated
    imagenet_c: cifar100_generated
    imagenet_c_5000: cifar100_generated
    imagenet_noise: cifar100_generated
    svhn: mnist5k_painted
    mnist: mnist5k
    mnist_m: mnist5k_blend
    usps: uci_digits
    vit_b16: vit_ti16_cifar100
    beit_l16: vit_ti16_cifar100
    vit_b16_cifar10: vit_ti16_cifar10
    vit_b16_cifar100: vit_ti16_cifar100
    vit_b16_svhn: vit_ti16_painted
    vit_l16: vit_s16_cifar100
    deit_s16: deit_ti16_cifar100
    resnet50: resnet18_cifar100
    resnet101: resnet50_cifar100
    resnet18: resnet18_cifar100
    resnet26: resnet26_short
    resnet26_svhn: resnet26_painted
    wrn40_2_cifar100: resnet26_cifar100
  left_out:
    imagenet_sketch: ImageNet-Sketch has no honest stand-in among small photographs.
    cfa_fig5: ImageNet-Sketch has no honest stand-in among small photographs.
    imagenet_c: CIFAR-100 stands in for it, and is shown once.
    cfa_11: It repeats Table 10 on a larger ViT, which would double this scale's cost.
    ttt: It needs networks of its own, and takes hundreds of passes for each image.
    wrn28_10: &wide The wide ResNets have 6 and 100 times the ResNet-26's parameters, too many for a CPU.
    wrn40_2: *wide

paper:
  tables: [cfa, nhl, own]
  grid:
    seeds: [1, 2, 3]
    precision: tf32  # as the CFA authors' A100 ran; fp32 where the hardware lacks it
  roles:
    later_vit: vit_b16_augreg2
    later_cnn: resnet50
    later_data: imagenet_c
