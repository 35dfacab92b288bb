package main

/*
__attribute__((noipa)) static void c_inner(void) { for (int i = 0; i < 1000000; i++) __asm__ volatile(""); }
__attribute__((noipa)) static void c_outer(void) { c_inner(); __asm__ volatile(""); }
*/
import "C"

//go:noinline
func callC() {
	C.c_outer()
}

func init() {
	scenarios["cgo"] = func() { repeat(callC) }
}
