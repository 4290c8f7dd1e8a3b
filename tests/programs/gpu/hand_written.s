// A kernel as libraries write them: no debug information, labels that are symbols, and arguments
// that the card preloads, so that it starts 256 bytes past its name.
    .amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
    .text
    .globl scale
    .p2align 8
    .type scale,@function
scale:
    s_endpgm
    .p2align 8
label_start:
    v_mov_b32 v0, 0
    v_cvt_f32_i32 v1, s4
label_multiply:
    v_mul_f32 v1, s5, v1
    global_store_dword v0, v1, s[2:3]
    s_endpgm

    .rodata
    .p2align 6
    .amdhsa_kernel scale
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_user_sgpr_count 6
    .amdhsa_user_sgpr_kernarg_preload_length 4
    .amdhsa_kernarg_size 16
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 4
    .end_amdhsa_kernel

    .amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.target: amdgcn-amd-amdhsa--gfx90a
amdhsa.kernels:
  - .name: scale
    .symbol: scale.kd
    .args:
      - { .name: out, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: count, .offset: 8, .size: 4, .value_kind: by_value, .value_type: i32 }
      - { .name: alpha, .offset: 12, .size: 4, .value_kind: by_value, .value_type: f32 }
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 8
    .vgpr_count: 4
    .max_flat_workgroup_size: 64
    .end_amdgpu_metadata
