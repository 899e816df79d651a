"""One measurement beside its peers'."""

from dataclasses import dataclass


@dataclass
class Result:
    work: str
    unit: str
    ours: float
    peers: dict[str, float]
    goal: float = 0
    """The least ratio that meets the goal. Zero only reports."""

    def ratio(self) -> float:
        """How many times better than the best peer; less is better in every unit."""
        return min(self.peers.values()) / self.ours

    def margin(self) -> float:
        return self.ratio() / self.goal

    def __str__(self) -> str:
        figures = ", ".join(
            f"{name} {value:.4g} {self.unit}" for name, value in {"cubekv": self.ours, **self.peers}.items()
        )
        verdict = f" (goal {self.goal:g}x: {'met' if self.margin() >= 1 else 'MISSED'})" if self.goal else ""
        return f"{self.work}: {figures}: {self.ratio():.2f}x{verdict}"
