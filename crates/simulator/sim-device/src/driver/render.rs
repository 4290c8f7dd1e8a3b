//! The few questions that libdrm asks of a render node.

use rustix::io::Errno;

use crate::Device;
use crate::bytes::Fields;

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const AMDGPU_INFO: u8 = 0x45;

const QUERY_ACCELERATION_WORKS: u32 = 0x00;
const QUERY_DEVICE: u32 = 0x16;
/// `drm_amdgpu_info_device` is well under this.
const LONGEST_ANSWER: usize = 1024;

pub fn ioctl(device: &Device, number: u8, argument: &mut [u8]) -> Result<(), Errno> {
    match number {
        VERSION => {
            argument.set_u32(0, 3);
            argument.set_u32(4, 50);
            // Name, date and description: a length, then a buffer that is null when only the length
            // is wanted.
            for (field, text) in [(16, "amdgpu"), (32, "0"), (48, "simulated")] {
                let fits = text.len().min(argument.u64_at(field) as usize);
                super::write_program(device, argument.u64_at(field + 8), &text.as_bytes()[..fits])?;
                argument.set_u64(field, text.len() as u64);
            }
        }
        GET_CLIENT => argument.set_u32(4, 1),
        AMDGPU_INFO => {
            let mut answer = [0; LONGEST_ANSWER];
            match argument.u32_at(12) {
                QUERY_ACCELERATION_WORKS => answer.set_u32(0, 1),
                QUERY_DEVICE => {
                    answer.set_u32(16, device.cards[0].family());
                    // The frequency of a wave's real-time clock, in kHz.
                    answer.set_u32(28, 100_000);
                }
                _ => {}
            }
            let size = LONGEST_ANSWER.min(argument.u32_at(8) as usize);
            super::write_program(device, argument.u64_at(0), &answer[..size])?;
        }
        _ => return Err(Errno::INVAL),
    }
    Ok(())
}
