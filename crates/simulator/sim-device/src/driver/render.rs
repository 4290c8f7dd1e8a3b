//! What libdrm asks of a render node.

use rustix::io::Errno;
use wb_sim_preload::protocol::IoctlMessage;

use super::{Driver, Reply, drm};
use crate::layout::{read, view};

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
    let drm::OfBuffer { handle } = read(argument);
    match number {
        VERSION => {
            let version: &mut drm::Version = view(argument);
            version.major = 3;
            version.minor = 50;
            for (field, text) in version.texts.iter_mut().zip(["amdgpu", "0", "simulated"]) {
                let fits = text.len().min(field.length as usize);
                super::write_program(device, field.buffer, &text.as_bytes()[..fits])?;
                field.length = text.len() as u64;
            }
        }
        GET_CLIENT => view::<drm::Client>(argument).is_authenticated = 1,
        AMDGPU_INFO => {
            let request: drm::Info = read(argument);
            let mut answer = [0; LONGEST_ANSWER];
            match request.query {
                QUERY_ACCELERATION_WORKS => answer[0] = 1,
                QUERY_DEVICE => {
                    let info: &mut drm::DeviceInfo = view(&mut answer);
                    info.family = device.cards[0].family();
                    info.clock_khz = 100_000;
                }
                _ => {}
            }
            let size = LONGEST_ANSWER.min(request.answer_size as usize);
            super::write_program(device, request.answer, &answer[..size])?;
        }
        IMPORT => {
            let handle = handles.open(driver.exports.import(message.buffer_name)?);
            *view(argument) = drm::OfBuffer { handle };
        }
        EXPORT => {
            let descriptor = driver.exports.descriptor(handles.buffer(handle)?)?;
            return Ok(Reply { share: None, descriptor: Some(descriptor) });
        }
        CLOSE_HANDLE => handles.close(handle)?,
        MAPPING_OFFSET => {
            *view(argument) =
                drm::MappingOffset { offset: handles.buffer(handle)?.mapping_offset() };
        }
        CHANGE_MAPPING => {
            let request: drm::ChangeMapping = read(argument);
            let end = request.address.saturating_add(request.size);
            driver.shared_virtual.forget_freed_in(&(request.address..end));
            return handles
                .change(request)
                .unwrap_or_else(|| Err(driver.lacking.refuse(message.request)));
        }
        METADATA => {
            let request: &mut drm::Metadata = view(argument);
            let metadata = &mut handles.buffer(request.handle)?.description.lock().metadata;
            if request.operation == SET_METADATA {
                *metadata = request.bytes.get(..request.size as usize).ok_or(Errno::INVAL)?.into();
            } else {
                request.size = metadata.len() as u32;
                request.bytes[..metadata.len()].copy_from_slice(metadata);
            }
        }
        BUFFER_OPERATION
            if read::<drm::BufferOperation>(argument).operation == GET_CREATION_INFO =>
        {
            const CARD_MEMORY: u64 = 4;
            let request: drm::BufferOperation = read(argument);
            let size = handles.buffer(request.handle)?.size;
            let info = [size, crate::memory::PAGE_SIZE, CARD_MEMORY, 0].map(u64::to_le_bytes);
            super::write_program(device, request.value, info.as_flattened())?;
        }
        _ => return Err(driver.lacking.refuse(message.request)),
    }
    Ok(Reply::default())
}
