//! Instructions and modes that the compiled test programs do not reach.

mod rig;

use rig::{DATA, Rig, assemble_for};
use wb_sim::{Arch, Event, FaultKind, Outcome, WaveSize};
use wb_target::ResumeMode;
use wb_target::amdgpu::{STATUS, TRAPSTS, vgpr};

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
    assert_eq!(rig.lanes(2), each_lane(64, |lane| if lane < 44 { lane } else { 0 }));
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
    let older = run(Arch::Gfx942, WaveSize::Wave64, source, inputs);
    let newer = run(Arch::Gfx950, WaveSize::Wave64, source, inputs);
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

fn run_default(arch: Arch, source: &str, inputs: impl Fn(u32, u32) -> u32) -> Rig {
    run(arch, arch.default_wave_size(), source, inputs)
}

#[test]
fn a_half_load_zeroes_the_other_half_only_with_ecc() {
    let source = "v_mov_b32 v1, 0
        v_mov_b32 v2, 0x80cd
        global_store_dword v1, v2, s[4:5]
        ds_write_b32 v1, v2
        global_load_short_d16 v3, v1, s[4:5]
        global_load_short_d16_hi v4, v1, s[4:5]
        global_load_sbyte_d16 v5, v1, s[4:5]
        ds_read_u16_d16_hi v6, v1
        ds_read_i8_d16_hi v7, v1";
    let loaded = |arch: Arch| {
        let rig = run_default(arch, source, |_, _| 0x1111_1111);
        [3, 4, 5, 6, 7].map(|register| rig.lanes(register)[3])
    };
    for arch in [Arch::Gfx906, Arch::Gfx908, Arch::Gfx90a, Arch::Gfx942, Arch::Gfx950] {
        assert_eq!(loaded(arch), [0x80cd, 0x80cd_0000, 0xffcd, 0x80cd_0000, 0xffcd_0000]);
    }
    for arch in [Arch::Gfx900, Arch::Gfx1030, Arch::Gfx1100] {
        assert_eq!(loaded(arch), [0x1111_80cd, 0x80cd_1111, 0x1111_ffcd, 0x80cd_1111, 0xffcd_1111]);
    }
}

/// Runs `access` on a buffer in s[8:11] whose dwords count from 1. v1 holds four times the lane.
fn with_buffer(arch: Arch, [stride, records, flags]: [u32; 3], access: &str) -> Rig {
    let source = format!(
        "v_lshlrev_b32 v1, 2, v0
        v_add3_u32 v2, v0, 1, 0
        global_store_dword v1, v2, s[4:5]
        s_mov_b32 s8, s4
        s_or_b32 s9, s5, {}
        s_mov_b32 s10, {records}
        s_mov_b32 s11, {flags}
        s_mov_b32 s12, 8
        {access}",
        stride << 16
    );
    run_default(arch, &source, |_, _| 99)
}

const RAW_BUFFERS: [(Arch, u32); 5] = [
    (Arch::Gfx90a, 0x2_0000),
    (Arch::Gfx942, 0x2_0000),
    (Arch::Gfx1030, 0x3101_6000),
    (Arch::Gfx1100, 0x3100_4000),
    (Arch::Gfx1201, 0x3000_4000),
];

#[test]
fn a_buffers_range_check_counts_the_scalar_offset_and_each_dword() {
    for (arch, flags) in RAW_BUFFERS {
        let access = "buffer_load_dwordx2 v[4:5], v1, s[8:11], s12 offen
            s_mov_b32 s12, 32
            buffer_load_dword v6, off, s[8:11], s12";
        let rig = with_buffer(arch, [0, 20, flags], access);
        assert_eq!(rig.lanes(4)[..4], [3, 4, 5, 0], "{arch}");
        assert_eq!(rig.lanes(5)[..4], [4, 5, 0, 0], "{arch}");
        assert_eq!(rig.lanes(6)[0], 0, "{arch}");
    }
}

#[test]
fn a_buffer_with_no_format_is_bound_to_nothing() {
    for (arch, flags) in RAW_BUFFERS {
        let access = "buffer_load_dword v4, v1, s[8:11], s12 offen";
        let rig = with_buffer(arch, [0, 4096, flags & 0xf000_0000], access);
        assert_eq!(rig.lanes(4)[0], 0, "{arch}");
    }
}

#[test]
fn a_scalar_buffer_load_checks_only_the_size() {
    for (arch, _) in RAW_BUFFERS {
        let access = "s_buffer_load_dwordx2 s[14:15], s[8:11], 0xc
            v_mov_b32 v4, s14
            v_mov_b32 v5, s15";
        let rig = with_buffer(arch, [8, 2, 0], access);
        assert_eq!((rig.lanes(4)[0], rig.lanes(5)[0]), (4, 0), "{arch}");
    }
}

#[test]
fn a_gfx9_buffer_that_adds_the_lane_has_no_range() {
    let rig = with_buffer(Arch::Gfx90a, [4, 0, 1 << 23], "buffer_load_dword v4, off, s[8:11], 0");
    assert_eq!(rig.lanes(4), each_lane(64, |lane| lane + 1));
}

#[test]
fn a_scalar_maximum_takes_its_first_operand_on_a_tie() {
    let source = "s_max_i32 s8, -3, -3
        v_mov_b32 v1, src_scc
        s_max_u32 s8, 5, 5
        v_mov_b32 v2, src_scc
        s_min_u32 s8, 5, 5
        v_mov_b32 v3, src_scc";
    let rig = run_default(Arch::Gfx942, source, |_, _| 9);
    assert_eq!([1, 2, 3].map(|register| rig.lanes(register)[0]), [1, 1, 0]);
}

#[test]
fn a_signalling_nan_wins_a_minimum_only_in_ieee_mode() {
    let inputs = |register: u32, _| {
        [0, 0x7f80_0001, 0x4000_0000, 0x7c01_7c01, 0x4000_4000][register.min(4) as usize]
    };
    let results = |arch: Arch, before: &str, suffix: &str| {
        let source = format!(
            "{before}
            v_min{suffix}_f32 v5, v1, v2
            v_max3{suffix}_f32 v6, v2, v2, v1
            v_pk_max{suffix}_f16 v7, v3, v4
            v_max{suffix}_f32 v8, v1, v1"
        );
        let rig = run_default(arch, &source, inputs);
        [5, 6, 7, 8].map(|register| rig.lanes(register)[0])
    };
    let numbers = [0x4000_0000, 0x4000_0000, 0x4000_4000, 0x7fc0_0001];
    assert_eq!(results(Arch::Gfx1201, "", "_num"), numbers);
    let leave_ieee_mode = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), 0";
    assert_eq!(results(Arch::Gfx90a, leave_ieee_mode, "")[..3], numbers[..3]);
    assert_eq!(results(Arch::Gfx90a, "", "")[..2], [0x7fc0_0001; 2]);
}

#[test]
fn a_matrix_result_may_overlap_its_addend() {
    for (result, first) in [("v[12:15]", 12), ("v[8:11]", 8)] {
        let source = format!("v_mfma_f32_16x16x4f32 {result}, v1, v1, v[10:13]");
        let rig = run_default(Arch::Gfx90a, &source, |register, _| (register as f32).to_bits());
        let sums = [0, 1, 2, 3].map(|row| f32::from_bits(rig.lanes(first + row)[7]));
        assert_eq!(sums, [14.0, 15.0, 16.0, 17.0]);
    }
}

#[test]
fn only_gfx90a_flushes_halves_in_products() {
    let source = "v_mfma_f32_16x16x16f16 v[8:11], v[2:3], v[4:5], 0
        v_dot2_f32_f16 v12, v2, v4, 0";
    let inputs = |register: u32, _| if register < 4 { 0x0001_0001 } else { 0x3c00_3c00 };
    for (arch, element) in [(Arch::Gfx90a, 0.0), (Arch::Gfx942, 2f32.powi(-24))] {
        let rig = run_default(arch, source, inputs);
        let sums = [8, 12].map(|register| f32::from_bits(rig.lanes(register)[0]));
        assert_eq!(sums, [16.0 * element, 2.0 * element], "{arch}");
    }
}

#[test]
fn arithmetic_exceptions_are_recorded_for_active_lanes() {
    let cases = [
        ("v_add_f32 v1, 1.0, 2.0", 0),
        ("v_sqrt_f32 v1, -1.0", 1),
        ("v_mul_f32 v1, 1, 2.0", 2),
        ("v_rcp_f32 v1, 0", 4),
        ("v_log_f32 v1, 0", 4),
        ("v_div_fixup_f64 v[2:3], 1.0, 0, 1.0", 4),
        ("v_mov_b32 v1, 0x7f000000\nv_mul_f32 v1, v1, v1", 8 | 32),
        ("v_mov_b32 v1, 0x7000\nv_mul_f16 v1, v1, v1", 8 | 32),
        ("v_mov_b32 v1, 0x1000001\nv_mul_f32 v1, v1, v1", 16 | 32),
        ("v_mov_b32 v1, 0x3f800001\nv_mul_f32 v1, v1, v1", 32),
        ("v_rcp_iflag_f32 v1, 0", 64),
        ("v_mov_b32 v1, 0x7fc00000\nv_min_f32 v1, 1.0, v1", 0),
        ("v_cvt_f32_u32 v1, v0\ns_mov_b64 exec, 2\nv_rcp_f32 v1, v1", 0),
        ("v_rcp_f32 v1, 0\nv_clrexcp", 0),
    ];
    for (source, raised) in cases {
        let mut rig = Rig::new(Arch::Gfx90a, 64, &format!("{source}\ns_endpgm"));
        rig.group.waves_mut()[0].record_exceptions();
        assert_eq!(rig.run(), Outcome::Finished);
        let trapsts = rig.group.waves()[0].read_register(TRAPSTS).unwrap();
        assert_eq!(rig::dwords(&trapsts), [raised], "{source}");
    }
}

#[test]
fn an_enabled_exception_traps_once_in_the_lanes_that_raise_it() {
    for (arch, field) in [(Arch::Gfx90a, "HW_REG_MODE, 14, 1"), (Arch::Gfx1201, "19, 2, 1")] {
        let source = format!(
            "s_setreg_imm32_b32 hwreg({field}), 1
            v_cvt_f32_u32 v1, v0
            v_rcp_f32 v1, v1
            s_endpgm"
        );
        let mut rig = Rig::new(arch, 32, &source);
        let Outcome::Event { event: Event::Fault(fault), .. } = rig.run() else { panic!() };
        assert_eq!((fault.kind, fault.lanes, rig.line(0)), (FaultKind::Arithmetic, 1, 2));
        rig.group.waves_mut()[0].resume(ResumeMode::Continue, false);
        assert_eq!(rig.run(), Outcome::Finished);
        assert_eq!(rig.lanes(1)[..3], [f32::INFINITY, 1.0, 0.5].map(f32::to_bits));
    }
}

#[test]
fn a_wave_stays_halted_until_its_status_is_changed() {
    let mut rig = Rig::new(Arch::Gfx90a, 64, "s_sethalt 1\nv_mov_b32 v1, 5\ns_endpgm");
    assert_eq!([rig.run(), rig.run()], [Outcome::Blocked, Outcome::Blocked]);
    let wave = &mut rig.group.waves_mut()[0];
    let status = rig::dwords(&wave.read_register(STATUS).unwrap())[0];
    assert_ne!(status & 1 << 13, 0);
    wave.write_register(STATUS, &(status ^ 1 << 13).to_le_bytes()).unwrap();
    assert_eq!((rig.run(), rig.lanes(1)[0]), (Outcome::Finished, 5));
}

#[test]
fn an_address_of_more_than_48_bits_is_a_bus_error() {
    let source = "v_mov_b32 v2, 0\nv_mov_b32 v3, 0xff0000\nflat_store_dword v[2:3], v0";
    let Outcome::Event { event: Event::Fault(fault), .. } = Rig::new(Arch::Gfx90a, 1, source).run()
    else {
        panic!()
    };
    assert_eq!(fault.signal(), libc::SIGBUS);
}

#[test]
fn other_waves_read_a_shared_variable_before_the_first_replaces_it() {
    let narrowings = [
        (Arch::Gfx90a, "v_cmp_eq_u32 vcc, 0, v0\ns_and_saveexec_b64 s[8:9], vcc"),
        (Arch::Gfx1100, "v_cmpx_gt_u32 32, v0"),
    ];
    for (arch, narrow) in narrowings {
        let source = format!(
            "v_mov_b32 v1, 0
            v_mov_b32 v3, 7
            s_barrier
            ds_read_b32 v2, v1
            v_lshlrev_b32 v4, 2, v0
            global_store_dword v4, v2, s[4:5]
            {narrow}
            ds_write_b32 v1, v3
            s_endpgm"
        );
        let mut rig = Rig::new(arch, 256, &source);
        assert_eq!(rig.run(), Outcome::Finished);
        assert_eq!(rig.data()[..256], [0; 256], "{arch}");
    }
}

/// The addresses are those that hipBLASLt's kernels give.
#[test]
fn a_transposing_load_of_bytes_fills_a_matrix_operand() {
    let source = "v_lshlrev_b32 v1, 3, v0
        v_lshrrev_b32 v2, 3, v0
        v_and_b32 v3, 3, v0
        v_lshl_add_u32 v2, v2, 2, v3
        v_bfe_u32 v3, v0, 2, 1
        v_lshl_add_u32 v2, v2, 1, v3
        v_mul_lo_u32 v4, v2, 0x08080808
        v_add_nc_u32 v4, 0x03020100, v4
        v_add_nc_u32 v5, 0x04040404, v4
        global_store_b64 v1, v[4:5], s[4:5]
        global_load_tr_b64 v[4:5], v1, s[4:5]
        global_store_b64 v1, v[4:5], s[4:5]
        s_endpgm";
    let mut rig = Rig::new(Arch::Gfx1201, 32, source);
    assert_eq!(rig.run(), Outcome::Finished);
    // Each byte held its own position in the 16 by 16 matrix.
    let bytes: Vec<u8> = rig.data()[..64].iter().flat_map(|word| word.to_le_bytes()).collect();
    let wanted = (0..=255u8).map(|at| {
        let lane = at / 8;
        let element = at % 8;
        (lane / 16 * 8 + element) * 16 + lane % 16
    });
    assert_eq!(bytes, wanted.collect::<Vec<_>>());
}

#[test]
fn a_mode_limits_halves_that_overflow_and_keeps_true_infinities() {
    let infinite_single = f32::INFINITY.to_bits();
    let million = 1e6f32.to_bits();
    // Two halves, of which the low one is 60000 and the high one minus infinity.
    let inputs = |register: u32, _| match register {
        1 => million,
        2 => infinite_single,
        3 => 0xfc00_7b53,
        _ => 0,
    };
    let common = "v_cvt_f16_f32_e64 v4, -v1
        v_cvt_f16_f32 v5, v2
        v_pk_add_f16 v6, v3, v3
        v_fma_mixlo_f16 v7, v1, v1, v1
        v_mul_f16 v3, v3, v3";
    let cases = [
        (Arch::Gfx950, "v_cvt_pk_f16_f32 v8, v1, v2"),
        (
            Arch::Gfx1201,
            "s_cvt_f16_f32 s8, 1e6
            s_cvt_f16_f32 s9, 0x7f800000
            s_pack_ll_b32_b16 s8, s8, s9
            v_mov_b32 v8, s8",
        ),
    ];
    for (arch, own) in cases {
        for (mode, large) in [(0, 0x7c00), (1, 0x7bff)] {
            let source = format!("s_setreg_imm32_b32 hwreg(1, 23, 1), {mode}\n{common}\n{own}");
            let rig = run(arch, arch.default_wave_size(), &source, inputs);
            assert_eq!(
                [4, 5, 6, 7, 8].map(|register| rig.lanes(register)[0]),
                [0x8000 | large, 0x7c00, 0xfc00_0000 | large, large, 0x7c00_0000 | large],
                "{arch}"
            );
            assert_eq!(rig.lanes(3)[0] & 0xffff, large, "{arch}");
        }
    }
}

#[test]
fn early_atomic_additions_in_global_memory_drop_denormals() {
    let source = "v_lshlrev_b32 v2, 2, v0
        global_atomic_add_f32 v2, v1, s[4:5]
        ds_add_f32 v2, v1
        ds_read_b32 v3, v2";
    let one = 1f32.to_bits();
    for (arch, kept) in [(Arch::Gfx908, 0), (Arch::Gfx90a, 0), (Arch::Gfx942, 9)] {
        let rig = run(arch, WaveSize::Wave64, source, |_, lane| if lane == 0 { 9 } else { one });
        assert_eq!(rig.data()[..2], [kept, one], "{arch}");
        assert_eq!(rig.lanes(3)[..2], [9, one], "{arch}");
    }
}
