package plugin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

func TestAtTakesTimesAndAges(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for value, want := range map[string]string{
		"now": "2026-03-10T12:00:00Z", "36h": "2026-03-09T00:00:00Z", "-1h": "2026-03-10T11:00:00Z", "7d": "2026-03-03T12:00:00Z",
		"2026-03-01": "2026-03-01T00:00:00Z", "2026-03-01 14:00": "2026-03-01T14:00:00Z", "2026-03-01T14:00:05+02:00": "2026-03-01T12:00:05Z",
	} {
		parsed, err := parsePastTime(value, now)
		assert.NoError(t, err, value)
		assert.Equal(t, want, model.Timestamp(parsed), value)
	}
	for value, want := range map[string]string{
		"": "write a time such as", "yesterday": "write a time such as", "1.5d": "write a time such as", "0001-01-01": "write a time such as",
		"2026-03-11": "in the future",
	} {
		_, err := parsePastTime(value, now)
		assert.ErrorContains(t, err, want, value)
	}
}
