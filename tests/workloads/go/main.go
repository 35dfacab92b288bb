// Usage: program SCENARIO. Each runs for 500 ms of CPU time.
package main

import (
	"os"
	"syscall"
)

var sink []byte

func repeat(work func()) {
	var usage syscall.Rusage
	for usage.Utime.Nano()+usage.Stime.Nano() < 500e6 {
		work()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}

//go:noinline
func inner() (sum int) {
	for i := 0; i < 1e6; i++ {
		sum ^= i
	}
	return
}

//go:noinline
func outer() {
	inner()
}

//go:noinline
func allocate() {
	for i := 0; i < 1000; i++ {
		sink = make([]byte, 1000+i*40)
	}
}

//go:noinline
func recurse(depth int) int {
	var frame [4000]byte
	frame[depth] = 1
	if depth > 1 {
		return recurse(depth-1) + int(frame[depth/2])
	}
	repeat(outer)
	return 0
}

var scenarios = map[string]func(){
	"chain":    func() { repeat(outer) },
	"allocate": func() { repeat(allocate) },
	"deep":     func() { recurse(50) },
}

func main() {
	done := make(chan bool)
	go func() {
		scenarios[os.Args[1]]()
		done <- true
	}()
	<-done
}
