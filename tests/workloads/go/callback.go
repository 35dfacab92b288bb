package main

// void c_calls_back(void);
// void c_starts_thread(void);
import "C"

var onCallback func()

//export calledBack
func calledBack() {
	onCallback()
}

//go:noinline
func callOut() {
	C.c_calls_back()
}

// Its stack is moved while C has a pointer to it.
//
//go:noinline
func grow(depth int) byte {
	var frame [4000]byte
	frame[depth] = 1
	if depth > 0 {
		return grow(depth-1) + frame[depth/2]
	}
	return 0
}

//go:noinline
func firstCallback() {
	grow(8)
	onCallback = secondCallback
	callOut()
}

//go:noinline
func secondCallback() {
	repeat(func() { outer(); callC() })
}

func init() {
	scenarios["callback"] = func() { onCallback = firstCallback; callOut() }
	scenarios["c-thread"] = func() { onCallback = secondCallback; C.c_starts_thread() }
}
