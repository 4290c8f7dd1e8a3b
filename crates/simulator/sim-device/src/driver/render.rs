//! What libdrm asks of a render node.

use rustix::io::Errno;
use wb_sim_preload::protocol::IoctlMessage;

use super::{Driver, Reply};
use crate::bytes::Fields;

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const CLOSE_HANDLE: u8 = 0x09;
const EXPORT: u8 = 0x2d;
const IMPORT: u8 = 0x2e;
const MAPPING_OFFSET: u8 = 0x41;
const AMDGPU_INFO: u8 = 0x45;
const METADATA: u8 = 0x46;
const CHANGE_MAPPING: u8 = 0x48;
const BUFFER_OPERATION: u8 = 0x50;

const SET_METADATA: u32 = 1;
/// Where the metadata's size lies in its request. The bytes follow.
const METADATA_SIZE_AT: usize = 24;
const GET_CREATION_INFO: u32 = 0;

const QUERY_ACCELERATION_WORKS: u32 = 0x00;
const QUERY_DEVICE: u32 = 0x16;
/// `drm_amdgpu_info_device` is well under this.
const LONGEST_ANSWER: usize = 1024;

pub(super) fn ioctl(
    driver: &mut Driver,
    number: u8,
    message: &mut IoctlMessage,
) -> Result<Reply, Errno> {
    let device = driver.device;
    let handles = &mut driver.virtual_memory;
    let argument = &mut message.argument[..];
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
        IMPORT => argument.set_u32(0, handles.open(driver.exports.import(message.buffer_name)?)),
        EXPORT => {
            let descriptor = driver.exports.descriptor(handles.buffer(argument.u32_at(0))?)?;
            return Ok(Reply { share: None, descriptor: Some(descriptor) });
        }
        CLOSE_HANDLE => handles.close(argument.u32_at(0))?,
        MAPPING_OFFSET => argument.set_u64(0, handles.buffer(argument.u32_at(0))?.mapping_offset()),
        CHANGE_MAPPING => {
            let address = argument.u64_at(16);
            driver
                .shared_virtual
                .forget_freed_in(&(address..address.saturating_add(argument.u64_at(32))));
            return handles
                .change(argument)
                .unwrap_or_else(|| Err(driver.lacking.refuse(message.request)));
        }
        METADATA => {
            let metadata = &mut handles.buffer(argument.u32_at(0))?.description.lock().metadata;
            let bytes_at = METADATA_SIZE_AT + 4;
            if argument.u32_at(4) == SET_METADATA {
                let size = argument.u32_at(METADATA_SIZE_AT) as usize;
                *metadata = argument[bytes_at..].get(..size).ok_or(Errno::INVAL)?.into();
            } else {
                argument.set_u32(METADATA_SIZE_AT, metadata.len() as u32);
                argument[bytes_at..][..metadata.len()].copy_from_slice(metadata);
            }
        }
        BUFFER_OPERATION if argument.u32_at(4) == GET_CREATION_INFO => {
            const CARD_MEMORY: u64 = 4;
            let size = handles.buffer(argument.u32_at(0))?.size;
            let info = [size, crate::memory::PAGE_SIZE, CARD_MEMORY, 0].map(u64::to_le_bytes);
            super::write_program(device, argument.u64_at(8), info.as_flattened())?;
        }
        _ => return Err(driver.lacking.refuse(message.request)),
    }
    Ok(Reply::default())
}
