// Package report turns measurements into tables, verdicts and plots, and puts
// them into the performance page.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Sample has one figure from each round. An empty one was not measured.
type Sample []float64

// Quantile interpolates; q runs from 0 to 1. It is NaN for an empty sample.
func (s Sample) Quantile(q float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	position := q * float64(len(s)-1)
	below, above := sorted[int(position)], sorted[int(math.Ceil(position))]
	return below + (above-below)*(position-math.Floor(position))
}

// Median is the figure that tables and verdicts use.
func (s Sample) Median() float64 { return s.Quantile(0.5) }

// Minus subtracts round by round, so that the machine's drift cancels.
func (s Sample) Minus(other Sample) Sample {
	return s.pair(other, func(a, b float64) float64 { return a - b })
}

// Over divides round by round.
func (s Sample) Over(other Sample) Sample {
	return s.pair(other, func(a, b float64) float64 { return a / b })
}

// Rate turns nanoseconds for each unit into units a second.
func (s Sample) Rate() Sample {
	return s.pair(s, func(ns, _ float64) float64 { return 1e9 / ns })
}

func (s Sample) pair(other Sample, f func(a, b float64) float64) Sample {
	paired := make(Sample, min(len(s), len(other)))
	for i := range paired {
		paired[i] = f(s[i], other[i])
	}
	return paired
}

// String gives the median, and the range of the middle half of the rounds.
func (s Sample) String() string {
	if len(s) < 2 {
		return Number(s.Median())
	}
	return fmt.Sprintf("%s (%s to %s)", Number(s.Median()), Number(s.Quantile(0.25)), Number(s.Quantile(0.75)))
}

// Number formats a measured figure.
func Number(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return "-"
	case size < 10:
		return fmt.Sprintf("%.2f", x)
	case size < 100:
		return fmt.Sprintf("%.1f", x)
	}
	return Count(int(math.Round(x)))
}

// Count formats a whole number with commas.
func Count(n int) string {
	if n < 0 {
		return "-" + Count(-n)
	}
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}
