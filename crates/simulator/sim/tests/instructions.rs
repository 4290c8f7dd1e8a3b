//! Instructions and modes that the compiled test programs do not reach.

mod rig;

use rig::{DATA, Rig, assemble_for};
use wb_sim::{Arch, Outcome, WaveSize};
use wb_target::amdgpu::vgpr;

/// Runs one wave with `inputs(register, lane)` in v1 to v31.
fn run(arch: Arch, size: WaveSize, source: &str, inputs: impl Fn(u32, u32) -> u32) -> Rig {
    let lanes = size.lanes() as u32;
    let mut rig = Rig::empty(arch, size, lanes);
    rig.load(&assemble_for(arch, size, &format!("{source}\ns_endpgm")));
    for register in 1..32 {
        let bytes: Vec<u8> =
            (0..lanes).flat_map(|lane| inputs(register, lane).to_le_bytes()).collect();
        rig.group.waves_mut()[0].write_register(vgpr(register), &bytes).unwrap();
    }
    assert_eq!(rig.run(), Outcome::Finished);
    rig
}

fn each_lane(lanes: u32, value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..lanes).map(value).collect()
}

#[test]
fn later_architectures_also_run_wave64() {
    let source = "v_cmp_lt_u32 vcc, 39, v0
        s_and_saveexec_b64 s[10:11], vcc
        v_mbcnt_lo_u32_b32 v1, exec_lo, 0
        v_mbcnt_hi_u32_b32 v1, exec_hi, v1
        s_mov_b64 exec, s[10:11]
        v_add_co_u32 v2, s[12:13], -50, v0
        v_add_co_ci_u32 v3, s[12:13], 0, 0, s[12:13]
        v_mov_b32 v4, 20
        ds_bpermute_b32 v4, v4, v0";
    for (arch, reach) in [(Arch::Gfx1030, 32), (Arch::Gfx1100, 32), (Arch::Gfx1201, 64)] {
        let rig = run(arch, WaveSize::Wave64, source, |_, _| 99);
        assert_eq!(rig.lanes(1), each_lane(64, |lane| lane.checked_sub(40).unwrap_or(99)));
        assert_eq!(rig.lanes(3), each_lane(64, |lane| (lane >= 50).into()));
        assert_eq!(rig.lanes(4), each_lane(64, |lane| lane / reach * reach + 5));
    }
}

#[test]
fn both_halves_of_a_dual_issue_read_before_either_writes() {
    let rig = run(
        Arch::Gfx1100,
        WaveSize::Wave32,
        "v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v2, v1",
        |register, _| register,
    );
    assert_eq!((rig.lanes(1)[9], rig.lanes(2)[9]), (2, 1));
}

#[test]
fn a_raw_buffer_drops_what_is_beyond_its_size() {
    let source = format!(
        "s_mov_b64 s[8:9], s[4:5]
        s_mov_b32 s10, 200
        s_mov_b32 s11, 0x20000
        v_lshlrev_b32 v1, 2, v0
        buffer_store_dword v0, v1, s[8:11], 16 offen offset:8
        s_mov_b32 s10, 4096
        buffer_load_dword v2, v1, s[8:11], 0 offen offset:24
        s_mov_b32 s9, {}
        buffer_load_dword v3, v1, s[8:11], 0 offen offset:4000",
        DATA >> 32
    );
    let rig = run(Arch::Gfx90a, WaveSize::Wave64, &source, |_, _| 7);
    assert_eq!(rig.lanes(2), each_lane(64, |lane| if lane < 48 { lane } else { 0 }));
    assert_eq!(rig.lanes(3), [0; 64]);
}

#[test]
fn a_formatted_buffer_converts_both_ways() {
    // Two signed, normalised shorts, read as their second, their first, one and zero.
    for (arch, format) in [(Arch::Gfx90a, 5 << 3 | 1), (Arch::Gfx1030, 24), (Arch::Gfx1100, 24)] {
        let source = format!(
            "s_mov_b32 s8, s4
            s_or_b32 s9, s5, 0x40000
            s_mov_b32 s10, 20
            s_mov_b32 s11, {}
            buffer_store_format_xy v[2:3], v0, s[8:11], 0 idxen
            buffer_load_format_xyzw v[4:7], v0, s[8:11], 0 idxen",
            format << 12 | 0o0145
        );
        let rig = run(arch, arch.default_wave_size(), &source, |register, _| {
            if register == 2 { 1f32 } else { -7.0 }.to_bits()
        });
        assert_eq!(rig.data()[19..21], [0x8001_7fff, 0]);
        assert_eq!(
            [4, 5, 6, 7].map(|register| f32::from_bits(rig.lanes(register)[19])),
            [-1.0, 1.0, 1.0, 0.0]
        );
    }
}

#[test]
fn eight_bit_floats_follow_their_architecture() {
    let source = "v_cvt_pk_fp8_f32 v3, v1, v2\n v_cvt_pk_f32_fp8 v[4:5], v3";
    let inputs = |register: u32, _| {
        [0.0f32, 1.0625, -300.0].get(register as usize).map_or(0, |value| value.to_bits())
    };
    // 1.0625 is a tie, which goes to 1. 300 is beyond the 240 of gfx942's format, and rounds to 288
    // in the other.
    let (older, newer) = (
        run(Arch::Gfx942, WaveSize::Wave64, source, inputs),
        run(Arch::Gfx950, WaveSize::Wave64, source, inputs),
    );
    assert_eq!((older.lanes(3)[0], newer.lanes(3)[0]), (0x8040, 0xf938));
    assert_eq!([4, 5].map(|register| f32::from_bits(newer.lanes(register)[0])), [1.0, -288.0]);
}

#[test]
fn a_sparse_product_takes_the_steps_that_its_positions_name() {
    // In each lane A holds eight bytes and B sixteen, and the positions choose B's bytes 1 and 3 of
    // every four.
    let inputs = |register: u32, lane: u32| match register {
        2 | 3 => 0x0201_0201 * (lane % 16 + 1),
        4..8 => u32::from_le_bytes([100, lane as u8 % 16, 100, 1]),
        8 => 0xdddd_0000,
        _ => 5,
    };
    let rig = run(
        Arch::Gfx942,
        WaveSize::Wave64,
        "v_smfmac_i32_16x16x64_i8 v[12:15], v[2:3], v[4:7], v8 abid:1",
        inputs,
    );
    assert_eq!(rig.lanes(13), each_lane(64, |lane| 5 + 16 * (lane / 16 * 4 + 2) * (lane % 16 + 2)));
    let source = "v_swmmac_i32_16x16x32_iu8 v[12:19], v[2:3], v[4:7], v8 index_key:1";
    let rig = run(Arch::Gfx1201, WaveSize::Wave32, source, inputs);
    assert_eq!(rig.lanes(13), each_lane(32, |lane| 5 + 8 * (lane / 16 * 8 + 2) * (lane % 16 + 2)));
}

#[test]
fn scaled_conversions_go_to_tiny_floats_and_back() {
    let source = "v_cvt_scalef32_pk_fp4_f32 v4, v1, v2, v3 op_sel:[0,0,0,1]
        v_cvt_scalef32_pk_f32_fp4 v[6:7], v4, v3 op_sel:[0,1,0]
        v_cvt_scalef32_pk_fp8_f32 v5, v1, v2, v3 op_sel:[0,0,0,1]
        v_cvt_scalef32_f16_fp8 v8, v5, 1.0 op_sel:[0,1,1]
        v_cvt_scalef32_2xpk16_bf6_f32 v[32:37], v[0:15], v[16:31], 1.0
        v_cvt_scalef32_pk32_f32_bf6 v[40:71], v[32:37], 2.0";
    let inputs = |register: u32, _| match register {
        1..4 => [5.1f32, -100.0, 2.5][register as usize - 1].to_bits(),
        4..9 => 0x1111_1111,
        _ => (register as f32).to_bits(),
    };
    let rig = run(Arch::Gfx950, WaveSize::Wave64, source, inputs);
    let real = |register: u32| f32::from_bits(rig.lanes(register)[3]);
    // Only the scale's exponent counts. 2.55 rounds to 3, and -50 stops at -6.
    assert_eq!((rig.lanes(4)[3], real(6), real(7)), (0x11f5_1111, 6.0, -12.0));
    assert_eq!((rig.lanes(5)[3], rig.lanes(8)[3]), (0xe442_1111, 0x4100_1111));
    // v9, v25, v10, v26, v11 and v27, with two bits of mantissa, and doubled.
    assert_eq!([58, 59, 60, 61, 62, 63].map(real), [16.0, 48.0, 20.0, 48.0, 24.0, 56.0]);
}

#[test]
fn a_scaled_product_pairs_the_steps_of_different_formats() {
    // A is fp8 and B is fp4. Step 70 is in the second half of A's first lanes, and in B's third
    // group of lanes.
    let inputs = |register: u32, lane: u32| match (register, lane / 16) {
        (13, 0) => 0x38 << 16,
        (16, 2) => (lane % 4 + 2) << 24,
        (16, _) => 0x7777_7777,
        (20, group) => (126 + group) << 8,
        (21, _) => 129,
        _ => 0,
    };
    let source = "v_mfma_scale_f32_16x16x128_f8f6f4 v[4:7], v[8:15], v[16:19], 1.0, v20, v21 \
            op_sel:[1,0,0] op_sel_hi:[0,0,0] blgp:4
        v_mfma_f32_16x16x128_f8f6f4 v[24:27], v[8:15], v[16:19], 0 blgp:4";
    let rig = run(Arch::Gfx950, WaveSize::Wave64, source, inputs);
    let b = |lane: u32| [1f32, 1.5, 2.0, 3.0][lane as usize % 4];
    assert_eq!(rig.lanes(5), each_lane(64, |lane| (1.0 + 2.0 * 4.0 * b(lane)).to_bits()));
    assert_eq!(rig.lanes(27), each_lane(64, |lane| b(lane).to_bits()));
}

#[test]
fn a_wide_sparse_product_finds_its_steps_in_both_halves_of_b() {
    // A's last group of lanes keeps a one for step 97, which is the second byte of the second half
    // in B's third.
    let inputs = |register: u32, lane: u32| match (register, lane / 16) {
        (4, 3) => 1,
        (12, 2) => lane << 8,
        (8..16, _) => 0x6464_6464,
        (16, _) => 0xdddd_dddd,
        _ => 0,
    };
    let rig = run(
        Arch::Gfx950,
        WaveSize::Wave64,
        "v_smfmac_i32_16x16x128_i8 v[20:23], v[4:7], v[8:15], v16",
        inputs,
    );
    assert_eq!(rig.lanes(22), each_lane(64, |lane| 32 + lane % 16));
}

#[test]
fn a_transposing_load_gives_each_lane_a_column() {
    let source =
        "v_lshlrev_b32 v1, 3, v0\n ds_write_b64 v1, v[2:3]\n ds_read_b64_tr_b16 v[4:5], v1";
    // Each half holds its own index.
    let inputs = |register: u32, lane: u32| (4 * lane + 2 * (register % 2)) * 0x1_0001 + 0x1_0000;
    let rig = run(Arch::Gfx950, WaveSize::Wave64, source, inputs);
    let first = |lane: u32| lane / 16 * 64 + lane % 16;
    assert_eq!(rig.lanes(5), each_lane(64, |lane| (first(lane) + 32) | (first(lane) + 48) << 16));
}
