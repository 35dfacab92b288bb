//! Spins in functions whose names are hard to demangle, or to fold.
//! It does without std, which takes link-time optimisation ten times as long.

#![no_std]
#![no_main]

#[link(name = "c")]
extern "C" {
    fn clock() -> isize;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[inline(always)]
fn spin(ms: isize) {
    unsafe {
        let end = clock() + ms * 1000;
        while clock() < end {
            let mut i = 0;
            while i < 200_000 {
                core::arch::asm!("");
                i += 1;
            }
        }
    }
}

struct Wrapper<T>(T);

impl<T> Wrapper<T> {
    #[inline(never)]
    fn generic(&self) {
        spin(60);
    }
}

trait Busy {
    fn on_array(&self);
}

impl Busy for [u8; 4] {
    #[inline(never)]
    fn on_array(&self) {
        spin(61);
    }
}

/// Behind a volatile pointer, the closure cannot be inlined.
#[inline(never)]
fn with_closure() {
    let mut time = 62;
    let mut closure = || {
        spin(time);
        time += 1;
    };
    let pointer: *mut dyn FnMut() = &mut closure;
    unsafe { (*core::ptr::read_volatile(&pointer))() };
}

macro_rules! nest {
    () => {
        #[inline(never)]
        pub fn lengthy() {
            crate::spin(63);
        }
    };
    ($first:tt $($rest:tt)*) => {
        mod a_module_whose_name_is_so_long_that_fifty_of_them_make_a_symbol_of_more_than_four_kibibytes {
            nest!($($rest)*);
        }
        pub use self::a_module_whose_name_is_so_long_that_fifty_of_them_make_a_symbol_of_more_than_four_kibibytes::*;
    };
}

nest!(0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9);

// The times differ so that the functions are not merged.
#[no_mangle]
extern "C" fn main() -> i32 {
    Wrapper(Wrapper(Some(0u32))).generic();
    [0u8; 4].on_array();
    with_closure();
    lengthy();
    0
}
