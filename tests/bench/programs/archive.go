// Usage: archive SECONDS. Go builds a text, and zlib compresses it.
package main

// #cgo LDFLAGS: -lz
// #include <zlib.h>
import "C"

import (
	"fmt"
	"os"
	"time"
	"unsafe"
)

func report(round int) (text []byte) {
	for id := 0; id < 20000; id++ {
		text = append(text, fmt.Sprintf("order %d costs %d\n", id*round, id*id%977)...)
	}
	return text
}

func pack(text []byte) []C.Bytef {
	size := C.compressBound(C.uLong(len(text)))
	packed := make([]C.Bytef, size)
	C.compress(&packed[0], &size, (*C.Bytef)(unsafe.Pointer(&text[0])), C.uLong(len(text)))
	return packed[:size]
}

func main() {
	span, _ := time.ParseDuration(os.Args[1] + "s")
	for round, start := 1, time.Now(); time.Since(start) < span; round++ {
		pack(report(round))
	}
}
