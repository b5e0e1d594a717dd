// Touches the region from a leaf function, which Go gives no frame.
package main

import (
	"os"
	"syscall"
	"unsafe"
)

const region uintptr = 0x600000000000

//go:noinline
func touchPages(page *byte) {
	*page = 1
}

//go:noinline
func callTouch(page *byte) {
	touchPages(page)
}

// It faults on nil in a leaf, and touches the page while it panics.
//
//go:noinline
func touchInPanic(page *byte) {
	defer func() {
		touchPages(page)
		recover()
	}()
	callTouch(nil)
}

func main() {
	address, _, problem := syscall.Syscall6(syscall.SYS_MMAP, region, 4096,
		syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_FIXED, ^uintptr(0), 0)
	if problem != 0 {
		panic(problem)
	}
	if len(os.Args) > 1 {
		touchInPanic((*byte)(unsafe.Pointer(address)))
	} else {
		callTouch((*byte)(unsafe.Pointer(address)))
	}
}
