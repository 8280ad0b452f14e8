"""Read facts about the target. Probes gather; they never judge."""
