"""Trains a small PReLU network on scikit-learn's handwritten digits, with NumPy and nonlin."""

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nonlin

Array = NDArray[np.float32]

HIDDEN = 128
BATCH = 64
EPOCHS = 30
LEARNING_RATE = 0.1
MOMENTUM = 0.9


class Network:
    """Linear, then PReLU with a slope per unit, then linear."""

    def __init__(self, pixels: int, classes: int, random: np.random.Generator) -> None:
        def dense(rows: int, columns: int) -> Array:
            return random.normal(0, (2 / rows) ** 0.5, (rows, columns)).astype(np.float32)

        self.w1, self.b1 = dense(pixels, HIDDEN), np.zeros(HIDDEN, np.float32)
        self.slopes = np.full(HIDDEN, 0.25, np.float32)
        self.w2, self.b2 = dense(HIDDEN, classes), np.zeros(classes, np.float32)
        self.parameters = [self.w1, self.b1, self.slopes, self.w2, self.b2]

    def forward(self, images: Array) -> Array:
        self.images = images
        self.z = images @ self.w1 + self.b1
        self.hidden: Array = nonlin.prelu(self.z, self.slopes)
        return self.hidden @ self.w2 + self.b2

    def backward(self, d_logits: Array) -> list[Array]:
        """The parameters' gradients, for the latest forward pass."""
        # One pass gives the gradients of both the input and the slopes.
        d_z, d_slopes = nonlin.prelu.backward(d_logits @ self.w2.T, self.z, self.slopes)
        return [
            self.images.T @ d_z,
            d_z.sum(0),
            d_slopes,
            self.hidden.T @ d_logits,
            d_logits.sum(0),
        ]


def cross_entropy(logits: Array, labels: NDArray[np.int64]) -> tuple[float, Array]:
    """The mean loss, and its gradient."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = odds / odds.sum(1, keepdims=True)
    truth = np.arange(len(labels)), labels
    loss = -np.log(probabilities[truth]).mean()
    probabilities[truth] -= 1
    return float(loss), probabilities / len(labels)


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train_images, test_images, train_labels, test_labels = train_test_split(
        (images / 16).astype(np.float32), labels, test_size=0.25, random_state=0, stratify=labels
    )
    random = np.random.default_rng(0)
    network = Network(images.shape[1], 10, random)
    velocities = [np.zeros_like(parameter) for parameter in network.parameters]

    for epoch in range(1, EPOCHS + 1):
        losses = []
        order = random.permutation(len(train_labels))
        for batch in np.array_split(order, len(order) // BATCH):
            loss, d_logits = cross_entropy(
                network.forward(train_images[batch]), train_labels[batch]
            )
            losses.append(loss)
            steps = zip(network.parameters, velocities, network.backward(d_logits), strict=True)
            for parameter, velocity, gradient in steps:
                velocity[...] = MOMENTUM * velocity + gradient
                parameter -= LEARNING_RATE * velocity
        if epoch == 1 or epoch % 10 == 0:
            print(f"epoch {epoch:2}: training loss {np.mean(losses):.4f}")

    accuracy = np.mean(network.forward(test_images).argmax(1) == test_labels)
    print(f"learned slopes: {network.slopes.min():.2f} to {network.slopes.max():.2f}, from 0.25")
    print(f"test accuracy: {accuracy:.1%} on {len(test_labels)} held-out images")


if __name__ == "__main__":
    main()
