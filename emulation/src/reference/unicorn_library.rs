//! The part of Unicorn 2's C interface that we use, loaded from the library in its wheel.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;

use crate::fault::Cause;

pub type Handle = *mut c_void;

pub const ARCH_ARM: c_int = 1;
/// Not `UC_MODE_MCLASS`, which forces a Cortex-M33 whatever model is set.
pub const MODE_THUMB: c_int = 16;
pub const WRITE_CPU_MODEL: c_int = 7 | 1 << 26 | 1 << 30;
pub const WRITE_TCG_BUFFER_SIZE: c_int = 13 | 1 << 26 | 1 << 30;
pub const CORTEX_M0: c_int = 7;
pub const CORTEX_M3: c_int = 8;
pub const CORTEX_M4: c_int = 9;
pub const CORTEX_M33: c_int = 11;

pub const PROT_READ_EXECUTE: u32 = 5;
pub const PROT_ALL: u32 = 7;

pub const HOOK_CODE: c_int = 4;
pub const HOOK_MEM_INVALID: c_int = 1008;
pub const HOOK_MEM_WRITE: c_int = 2048;
pub const HOOK_MEM_READ_AFTER: c_int = 8192;

pub const MEM_WRITE: c_int = 17;
pub const MEM_READ_UNMAPPED: c_int = 19;
pub const MEM_WRITE_UNMAPPED: c_int = 20;
pub const MEM_WRITE_PROT: c_int = 22;

pub const REG_R0: c_int = 66;
pub const REG_S0: c_int = 79;
pub const REG_XPSR: c_int = 120;
pub const REG_APSR_NZCVQG: c_int = 129;
/// r0 to r15, then the xPSR.
pub const CORE_REGISTERS: [c_int; 17] =
    [66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 12, 10, 11, REG_XPSR];

pub type ReadDevice = unsafe extern "C" fn(Handle, u64, c_uint, *mut c_void) -> u64;
pub type WriteDevice = unsafe extern "C" fn(Handle, u64, c_uint, u64, *mut c_void);

macro_rules! functions {
    ($($name:ident: $signature:ty,)*) => {
        pub struct Library {
            $(pub $name: $signature,)*
        }

        impl Library {
            pub fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of unicorn.h, and the library is never unloaded.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                    Ok(Self { $($name: *library.get(concat!("uc_", stringify!($name)))?,)* })
                }
            }
        }
    };
}

functions! {
    open: unsafe extern "C" fn(c_int, c_int, *mut Handle) -> c_int,
    close: unsafe extern "C" fn(Handle) -> c_int,
    ctl: unsafe extern "C" fn(Handle, c_int, ...) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    mem_map: unsafe extern "C" fn(Handle, u64, u64, u32) -> c_int,
    mmio_map: unsafe extern "C" fn(Handle, u64, u64, ReadDevice, *mut c_void, WriteDevice, *mut c_void) -> c_int,
    mem_read: unsafe extern "C" fn(Handle, u64, *mut u8, u64) -> c_int,
    mem_write: unsafe extern "C" fn(Handle, u64, *const u8, u64) -> c_int,
    reg_read: unsafe extern "C" fn(Handle, c_int, *mut u32) -> c_int,
    reg_read_batch: unsafe extern "C" fn(Handle, *const c_int, *const *mut u32, c_int) -> c_int,
    reg_write: unsafe extern "C" fn(Handle, c_int, *const u32) -> c_int,
    hook_add: unsafe extern "C" fn(Handle, *mut usize, c_int, *const c_void, *mut c_void, u64, u64, ...) -> c_int,
    emu_start: unsafe extern "C" fn(Handle, u64, u64, u64, usize) -> c_int,
    emu_stop: unsafe extern "C" fn(Handle) -> c_int,
    context_alloc: unsafe extern "C" fn(Handle, *mut Handle) -> c_int,
    context_save: unsafe extern "C" fn(Handle, Handle) -> c_int,
    context_restore: unsafe extern "C" fn(Handle, Handle) -> c_int,
    context_free: unsafe extern "C" fn(Handle) -> c_int,
}

/// One emulated machine.
pub struct Machine {
    pub library: Library,
    pub handle: Handle,
}

impl Machine {
    pub fn check(&self, status: c_int) -> Result<(), Cause> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the answer is a static C string for every status.
        let text = unsafe { CStr::from_ptr((self.library.strerror)(status)) };
        Err(Cause::Emulator(format!("Unicorn stopped: {}", text.to_string_lossy())))
    }

    pub fn read(&self, address: u32, size: u32) -> Result<Vec<u8>, Cause> {
        let mut bytes = vec![0; size as usize];
        // SAFETY: the handle is open and `bytes` has room.
        let status = unsafe {
            (self.library.mem_read)(self.handle, address.into(), bytes.as_mut_ptr(), size.into())
        };
        self.check(status).map(|()| bytes)
    }

    pub fn write(&self, address: u32, bytes: &[u8]) -> Result<(), Cause> {
        let (start, size) = (bytes.as_ptr(), bytes.len() as u64);
        // SAFETY: the handle is open and the size is that of `bytes`.
        self.check(unsafe { (self.library.mem_write)(self.handle, address.into(), start, size) })
    }

    /// `register` MUST be 32 bits wide, as all those named here are.
    pub fn get(&self, register: c_int) -> u32 {
        let mut value = 0;
        // SAFETY: the handle is open and the register fits.
        unsafe { (self.library.reg_read)(self.handle, register, &mut value) };
        value
    }

    pub fn set(&self, register: c_int, value: u32) {
        // SAFETY: as in `get`.
        unsafe { (self.library.reg_write)(self.handle, register, &value) };
    }

    /// Reads those of `CORE_REGISTERS` whose bit is set in `wanted`.
    pub fn refresh(&self, values: &mut [u32; 17], wanted: u32) {
        let (mut names, mut places, mut count) = ([0; 17], [std::ptr::null_mut(); 17], 0);
        let start = values.as_mut_ptr();
        for index in crate::lanes::each(wanted.into()) {
            (names[count], places[count]) = (CORE_REGISTERS[index], start.wrapping_add(index));
            count += 1;
        }
        // SAFETY: the handle is open and each register has a place that it fits.
        unsafe {
            (self.library.reg_read_batch)(self.handle, names.as_ptr(), places.as_ptr(), count as _)
        };
    }

    pub fn stop(&self) {
        // SAFETY: the handle is open.
        unsafe { (self.library.emu_stop)(self.handle) };
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is open and is not used again.
            unsafe { (self.library.close)(self.handle) };
        }
    }
}
