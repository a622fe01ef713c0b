// usage: caught-fault panic|wild|recover-exit|recover-panic
// Dies of a fault, or recovers from one and then ends with the same status for another reason.
package main

import (
	"os"
	"unsafe"
)

var target *int

//go:noinline
func culprit() { *target = 1 }

//go:noinline
func survive() {
	defer func() { recover() }()
	culprit()
}

func main() {
	switch os.Args[1] {
	case "recover-exit":
		survive()
		os.Exit(2)
	case "recover-panic":
		survive()
		panic("another reason")
	case "wild":
		target = (*int)(unsafe.Add(nil, 0x12340))
	}
	culprit()
}
