// Touches the region from a leaf function, which Go gives no frame.
package main

import (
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

func main() {
	address, _, problem := syscall.Syscall6(syscall.SYS_MMAP, region, 4096,
		syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_FIXED, ^uintptr(0), 0)
	if problem != 0 {
		panic(problem)
	}
	callTouch((*byte)(unsafe.Pointer(address)))
}
