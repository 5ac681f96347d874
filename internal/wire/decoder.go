package wire

import "encoding/binary"

// Decoder reads untrusted bytes. The first failure sticks and every later read
// returns zeros, so a caller checks Err once for each record.
type Decoder struct {
	data []byte
	at   int
	err  error
}

// NewDecoder returns a Decoder at the start of data.
func NewDecoder(data []byte) *Decoder { return &Decoder{data: data} }

// Err returns the first failure, which wraps ErrCorrupt.
func (d *Decoder) Err() error { return d.err }

// Left returns the number of unread bytes, which is zero after a failure.
func (d *Decoder) Left() int { return len(d.data) - d.at }

// Failf records a failure that the caller found.
func (d *Decoder) Failf(format string, args ...any) {
	if d.err == nil {
		d.err = Corruptf(format, args...)
	}
	d.at = len(d.data)
}

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if d.at == len(d.data) {
		d.Failf("a record is cut short")
		return 0
	}
	d.at++
	return d.data[d.at-1]
}

// Uint reads an unsigned varint that must not exceed limit.
func (d *Decoder) Uint(limit uint64) uint64 {
	value, n := binary.Uvarint(d.data[d.at:])
	if n <= 0 || value > limit {
		d.Failf("a number is cut short or over its limit of %d", limit)
		return 0
	}
	d.at += n
	return value
}

// Int reads a zigzag varint.
func (d *Decoder) Int() int64 {
	value := d.Uint(1<<64 - 1)
	return int64(value>>1) ^ -int64(value&1)
}

// Fill reads exactly len(into) bytes.
func (d *Decoder) Fill(into []byte) { copy(into, d.take(len(into))) }

// Uint64 reads eight little-endian bytes.
func (d *Decoder) Uint64() uint64 {
	var raw [8]byte
	d.Fill(raw[:])
	return binary.LittleEndian.Uint64(raw[:])
}

// Bytes reads a length and that many bytes. The result aliases the input.
func (d *Decoder) Bytes(limit int) []byte { return d.take(int(d.Uint(uint64(limit)))) }

func (d *Decoder) take(n int) []byte {
	if n > d.Left() {
		d.Failf("a record is cut short")
		return nil
	}
	d.at += n
	return d.data[d.at-n : d.at : d.at]
}

// AppendBytes writes what Decoder.Bytes reads.
func AppendBytes[T ~string | ~[]byte](out []byte, value T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(value))), value...)
}
