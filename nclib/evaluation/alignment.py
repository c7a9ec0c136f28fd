"""How alike the two encoders see the same codes: the pictures and numbers of the paper's Figure 2."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import procrustes
from threadpoolctl import threadpool_limits

from nclib.data.tokens import Tokens
from nclib.models.dual_encoder import DualEncoder
from nclib.objectives.contrastive import recalls, retrieval_ranks

SHUFFLES = 5


def description_pairs(
    model: DualEncoder, codes: Sequence[str], max_length: int
) -> tuple[list[Tokens], list[Tokens]]:
    """Return each code's description as a very short note, and the code as an encounter of one."""
    vocabulary = model.codes.vocabulary
    texts = [model.notes.tokenize(vocabulary.system.title(code), max_length) for code in codes]
    return texts, [vocabulary.encounter([code]) for code in codes]


@torch.no_grad()
def vectors(
    model: DualEncoder, codes: Sequence[str], max_length: int, token_budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit vectors [codes, width] of the descriptions and of the codes."""
    texts, singles = description_pairs(model.eval(), codes, max_length)
    text_vectors = model.note_vectors(texts, token_budget).cpu().numpy()
    return text_vectors, model.code_vectors(singles, token_budget).cpu().numpy()


def maps(
    text_vectors: np.ndarray, code_vectors: np.ndarray, neighbours: int, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each side's [codes, 2] map, the texts' rotated onto the codes', and the disparity that remains.

    One UMAP takes both sides, each centred, and is not told which points are pairs. Two separate UMAPs would
    arrange the very same clusters differently, so their disparity would mostly measure UMAP.
    """
    points = np.vstack([side - side.mean(0) for side in (text_vectors, code_vectors)])
    nearest = min(neighbours, len(points) - 1)
    # The warnings are of later versions' defaults. Numba would leave torch with a thread for every core,
    # which it sets as early as the import.
    with warnings.catch_warnings(action="ignore", category=FutureWarning), threadpool_limits():
        from umap import UMAP  # compiles for some seconds

        umap = UMAP(nearest, metric="cosine", min_dist=0.3, init="pca", random_state=seed, n_jobs=1)
        text_map, code_map = np.split(umap.fit_transform(points), 2)
    code_map, text_map, disparity = procrustes(code_map, text_map)
    # Procrustes shrinks a map that fits badly; at its full size its own structure can be seen.
    return text_map / np.linalg.norm(text_map), code_map, float(disparity)


def measure(text_vectors: np.ndarray, code_vectors: np.ndarray, seed: int) -> dict[str, float]:
    """Return retrieval recall, and Procrustes disparity, which runs from 0 (the same shape) to 1.

    A rotation in many dimensions fits even unrelated points somewhat, so that of shuffled pairs is given too.
    """
    rng = np.random.default_rng(seed)
    shuffled = [procrustes(code_vectors, rng.permutation(text_vectors))[2] for _ in range(SHUFFLES)]
    texts, codes = torch.as_tensor(text_vectors), torch.as_tensor(code_vectors)
    places = retrieval_ranks(texts, codes, torch.arange(len(texts)))
    return {
        "disparity_vectors": float(procrustes(code_vectors, text_vectors)[2]),
        "disparity_vectors_shuffled": float(np.mean(shuffled)),
        **recalls(places),
        "chance_at_10": min(1.0, 10 / len(places)),
    }
