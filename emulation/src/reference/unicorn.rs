//! Unicorn as an engine, with native hooks.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;
use std::sync::Arc;

use super::addressing::bad_access;
use super::observer::{IT_BITS, Observer, State, THUMB_BIT};
use super::pages::{pages, runs};
use super::uncounted;
use super::unicorn_library::*;
use super::unwinding::HeldPanic;
use crate::devices::{self, BIT_BAND, bit_band_target};
use crate::engine::{Engine, Outcome, Probe, Trace};
use crate::fault::{Cause, Fault};
use crate::isa::{PC, Reg, S0, SP};
use crate::spec::{Core, Feature, Spec};

/// With no hook to count instructions, only the clock can end an endless loop.
const MOST_MICROSECONDS_ALONE: u64 = 120_000_000;

/// What the hooks reach. It stays at one address for the life of the machine.
struct Shared {
    spec: Arc<Spec>,
    machine: Machine,
    observer: RefCell<Observer>,
    /// r0 to r15 and xPSR, as last read.
    registers: RefCell<[u32; 17]>,
    /// Set for the length of `Engine::run`.
    probe: Cell<Option<NonNull<dyn Probe<1>>>>,
    fault: RefCell<Option<Fault>>,
    panic: HeldPanic,
}

/// A run of pages that `Shared` answers.
struct DevicePages {
    shared: *const Shared,
    start: u32,
}

/// Unicorn holds pointers to `shared` and the devices. Moving a `Box` would void them, as a `Box`
/// claims to be the only way to its content; an `Rc` does not.
pub struct Unicorn {
    shared: Rc<Shared>,
    _devices: Rc<[DevicePages]>,
    /// The processor as it was before any firmware ran.
    fresh: Handle,
    runs_alone: bool,
}

// SAFETY: a Unicorn machine may move between threads, the pointers lead only into `self`, and
// neither `Rc` is ever cloned.
unsafe impl Send for Unicorn {}

struct Snapshot<'a>(&'a Machine, &'a [u32; 17]);

impl State for Snapshot<'_> {
    fn core(&self) -> &[u32; 16] {
        self.1.first_chunk().expect("16 of 17")
    }

    fn xpsr(&self) -> u32 {
        self.1[16]
    }

    fn float(&self, index: u8) -> u32 {
        self.0.get(REG_S0 + c_int::from(index))
    }
}

impl Shared {
    /// Runs a hook's work unless the trace has already failed, and stops Unicorn if it fails or
    /// panics now.
    fn guard<T: Default>(&self, work: impl FnOnce(&mut Observer) -> Result<T, Fault>) -> T {
        if self.fault.borrow().is_some() {
            return T::default();
        }
        let done = self.panic.shield(|| {
            let observer = &mut self.observer.borrow_mut();
            work(observer).map_err(|mut fault| {
                fault.address = fault.address.or(observer.running().map(|i| i.address));
                self.fault.replace(Some(fault));
            })
        });
        done.and_then(Result::ok).unwrap_or_else(|| {
            self.machine.stop();
            T::default()
        })
    }

    fn report(&self, observer: &mut Observer) -> Result<(), Fault> {
        // SAFETY: hooks run only inside `Engine::run`, which lends the probe to them alone.
        let probe = unsafe { self.probe.get().expect("a run is under way").as_mut() };
        let mut registers = self.registers.borrow_mut();
        self.machine.refresh(&mut registers, observer.worth_reading());
        let state = Snapshot(&self.machine, &registers);
        if state.xpsr() & THUMB_BIT == 0 {
            return Err(Cause::BadJump(state.core()[usize::from(PC)]).into());
        }
        if let Some(effect) = observer.report(&state, probe)? {
            for (register, value) in effect.registers {
                self.machine.set(CORE_REGISTERS[usize::from(register)], value);
            }
            if let Some((address, bytes)) = effect.filled {
                self.machine.write(address, &bytes)?;
            }
        }
        if observer.is_starved {
            self.machine.stop();
        }
        Ok(self.deliver(observer)?)
    }

    fn deliver(&self, observer: &mut Observer) -> Result<(), Cause> {
        observer.delivered.drain(..).try_for_each(|(at, bytes)| self.machine.write(at, &bytes))
    }

    fn device(&self, address: u32, size: c_uint, stored: Option<u32>) -> u32 {
        self.guard(|observer| {
            let Some((byte, bit)) = bit_band_target(self.spec.core, address) else {
                return Ok(observer.device(address, size as u8, stored)?);
            };
            let unmapped = |_| Cause::Unmapped { address, store: stored.is_some() };
            let old = self.machine.read(byte, 1).map_err(unmapped)?[0];
            if let Some(value) = stored {
                self.machine.write(byte, &[old & !(1 << bit) | (value as u8 & 1) << bit])?;
            }
            Ok((old >> bit & 1).into())
        })
    }
}

unsafe extern "C" fn on_instruction(_: Handle, _: u64, _: u32, shared: &Shared) {
    shared.guard(|observer| shared.report(observer));
}

unsafe extern "C" fn on_access(
    _: Handle,
    kind: c_int,
    at: u64,
    size: c_int,
    value: u64,
    shared: &Shared,
) {
    shared.guard(|observer| {
        let Some(instruction) = observer.running() else { return Ok(()) };
        // A hooked access leaves the IT state set, and later instructions would then be skipped.
        if instruction.in_it_block {
            shared.machine.set(REG_XPSR, shared.machine.get(REG_XPSR) & !IT_BITS);
        }
        let store = kind == MEM_WRITE;
        for offset in (0..size as u32).step_by(4) {
            let part = (value >> (8 * offset)) as u32;
            observer.access(store, at as u32 + offset, size.min(4) as u8, part)?;
        }
        Ok(())
    });
}

unsafe extern "C" fn on_invalid(
    _: Handle,
    kind: c_int,
    at: u64,
    _: c_int,
    _: u64,
    shared: &Shared,
) -> bool {
    let address = at as u32;
    let cause = match kind {
        MEM_READ_UNMAPPED => Cause::Unmapped { address, store: false },
        MEM_WRITE_UNMAPPED => Cause::Unmapped { address, store: true },
        MEM_WRITE_PROT => Cause::ReadOnly(address),
        _ => Cause::BadJump(address),
    };
    shared.guard(|_| Err(cause.into()))
}

unsafe extern "C" fn on_device_read(
    _: Handle,
    offset: u64,
    size: c_uint,
    pages: *mut c_void,
) -> u64 {
    // SAFETY: both were registered by `Unicorn::new` and live as long as the machine.
    let (pages, shared) = unsafe { DevicePages::open(pages) };
    shared.device(pages.start + offset as u32, size, None).into()
}

unsafe extern "C" fn on_device_write(
    _: Handle,
    offset: u64,
    size: c_uint,
    value: u64,
    pages: *mut c_void,
) {
    // SAFETY: as for a read.
    let (pages, shared) = unsafe { DevicePages::open(pages) };
    shared.device(pages.start + offset as u32, size, Some(value as u32));
}

impl DevicePages {
    unsafe fn open<'a>(pointer: *mut c_void) -> (&'a Self, &'a Shared) {
        // SAFETY: the caller's.
        unsafe {
            let pages = &*pointer.cast::<Self>();
            (pages, &*pages.shared)
        }
    }
}

impl Unicorn {
    pub fn new(spec: Arc<Spec>, library: &Path, runs_alone: bool) -> Result<Self, Cause> {
        let library = Library::load(library)
            .map_err(|error| Cause::Emulator(format!("cannot load Unicorn: {error}")))?;
        let mut machine = Machine { library, handle: null_mut() };
        let model = match spec.core {
            Core::M0 | Core::M0Plus => CORTEX_M0,
            Core::M3 => CORTEX_M3,
            Core::M4 => CORTEX_M4,
            // Unicorn has no Cortex-M23; the decoder refuses what only the Cortex-M33 has.
            Core::M23 | Core::M33 => CORTEX_M33,
        };
        let regions = |writable| spec.regions.iter().filter(move |r| r.writable == writable);
        let [flash, ram] = [false, true].map(|writable| pages(regions(writable).map(|r| r.extent)));
        let bit_band = spec.core.has(Feature::BitBand).then_some(BIT_BAND);
        let device_pages = pages(devices::extents(&spec).into_iter().chain(bit_band));
        let device_runs = runs(device_pages.difference(&(&flash | &ram)));
        // SAFETY: each call has the arguments that unicorn.h asks for. The pointers given to hooks
        // lead into allocations that `Self` keeps until the machine is closed.
        unsafe {
            let status = (machine.library.open)(ARCH_ARM, MODE_THUMB, &mut machine.handle);
            machine.check(status)?;
            let observer = RefCell::new(Observer::new(spec.clone()));
            let (registers, probe, fault, panic) = Default::default();
            let shared = Rc::new(Shared {
                spec: spec.clone(),
                machine,
                observer,
                registers,
                probe,
                fault,
                panic,
            });
            let machine @ Machine { library, handle } = &shared.machine;
            machine.check((library.ctl)(*handle, WRITE_CPU_MODEL, model))?;
            machine.check((library.ctl)(*handle, WRITE_TCG_BUFFER_SIZE, 64u32 << 20))?;
            let memory =
                [(runs(flash.difference(&ram)), PROT_READ_EXECUTE), (runs(ram.iter()), PROT_ALL)];
            for (runs, protection) in memory {
                for (start, size) in runs {
                    machine.check((library.mem_map)(*handle, start, size, protection))?;
                }
            }
            regions(false)
                .try_for_each(|region| machine.write(region.extent.start, &region.image))?;
            let pages_at = |&(start, _): &(u64, u64)| DevicePages {
                shared: Rc::as_ptr(&shared),
                start: start as u32,
            };
            let devices: Rc<[_]> = device_runs.iter().map(pages_at).collect();
            for (pages, (start, size)) in devices.iter().zip(device_runs) {
                let pages = std::ptr::from_ref(pages).cast_mut().cast();
                let (read, write) = (on_device_read, on_device_write);
                machine
                    .check((library.mmio_map)(*handle, start, size, read, pages, write, pages))?;
            }
            let hooks = [
                (HOOK_CODE, on_instruction as *const c_void),
                (HOOK_MEM_READ_AFTER | HOOK_MEM_WRITE, on_access as *const c_void),
            ];
            let data = Rc::as_ptr(&shared).cast_mut().cast();
            let hooks = hooks.into_iter().filter(|_| !runs_alone);
            for (kind, hook) in hooks.chain([(HOOK_MEM_INVALID, on_invalid as *const c_void)]) {
                machine.check((library.hook_add)(*handle, &mut 0, kind, hook, data, 1, 0))?;
            }
            let mut fresh = null_mut();
            machine.check((library.context_alloc)(*handle, &mut fresh))?;
            machine.check((library.context_save)(*handle, fresh))?;
            Ok(Self { shared, _devices: devices, fresh, runs_alone })
        }
    }

    fn call(&self, call: usize) -> Result<(), Fault> {
        let Shared { spec, machine, observer, fault, .. } = &*self.shared;
        let core: [u32; 16] = {
            let observer = observer.borrow();
            let (sp, stacked) = (observer.register(SP), 4 * spec.calls[call].on_stack().len());
            machine.write(sp, &observer.memory().bytes(0, sp, stacked as u32)?)?;
            (REG_S0..)
                .zip(S0..S0 + 32)
                .for_each(|(name, s)| machine.set(name, observer.register(s)));
            std::array::from_fn(|register| observer.register(register as Reg))
        };
        CORE_REGISTERS.iter().zip(&core[..15]).for_each(|(&name, &value)| machine.set(name, value));
        machine.set(REG_APSR_NZCVQG, 0);
        let (from, until) = (core[usize::from(PC)] | 1, spec.return_address);
        let limit = if self.runs_alone { MOST_MICROSECONDS_ALONE } else { 0 };
        // SAFETY: the handle is open.
        let status = unsafe {
            (machine.library.emu_start)(machine.handle, from.into(), until.into(), limit, 0)
        };
        self.shared.guard(|observer| {
            if let Some(cause) = (status != 0).then(|| bad_access(observer)).flatten() {
                return Err(cause.into());
            }
            if !self.runs_alone {
                self.shared.report(observer)?;
            }
            machine.check(status)?;
            match machine.get(CORE_REGISTERS[usize::from(PC)]) == until || observer.is_starved {
                true => Ok(()),
                false => Err(Cause::Emulator("Unicorn stopped before the return".into()).into()),
            }
        });
        fault.take().map_or(Ok(()), Err)
    }
}

impl Engine<1> for Unicorn {
    fn run(&mut self, traces: &[Trace], probe: &mut dyn Probe<1>) -> Result<Vec<Outcome>, Fault> {
        let Shared { spec, machine, observer, .. } = &*self.shared;
        // SAFETY: the handle is open and the context is its own.
        machine.check(unsafe { (machine.library.context_restore)(machine.handle, self.fresh) })?;
        for region in spec.regions.iter().filter(|region| region.writable) {
            machine.write(region.extent.start, &region.image)?;
        }
        let mut input = traces[0].input;
        for extent in &spec.inputs {
            machine.write(extent.start, input.split_off(..extent.size as usize).expect("sized"))?;
        }
        observer.borrow_mut().start(traces[0], probe);
        for call in 0..spec.calls.len() {
            observer.borrow_mut().call(call, probe)?;
            // SAFETY: only the lifetime changes, and the pointer is taken back after the call.
            let lent: NonNull<dyn Probe<1>> =
                unsafe { std::mem::transmute(NonNull::from(&mut *probe)) };
            self.shared.probe.set(Some(lent));
            let done = self.call(call);
            self.shared.probe.set(None);
            self.shared.panic.resume();
            done?;
            let observer = &mut observer.borrow_mut();
            observer.returned(call, probe)?;
            self.shared.deliver(observer)?;
        }
        let output: Result<Vec<_>, _> =
            spec.outputs.iter().map(|e| machine.read(e.start, e.size)).collect();
        Ok(vec![match self.runs_alone {
            true => uncounted(output?.concat(), machine.get(REG_R0)),
            false => observer.borrow().outcome(output?.concat())?,
        }])
    }
}

impl Drop for Unicorn {
    fn drop(&mut self) {
        // SAFETY: the context is not used again.
        unsafe { (self.shared.machine.library.context_free)(self.fresh) };
    }
}
